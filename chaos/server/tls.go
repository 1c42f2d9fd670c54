package server

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

const certificateFile = "tls.pem"

// A certificate is self-signed, and identifies the servers and their clients alike.
type certificate struct {
	pem    string // with its key
	config *tls.Config
}

func newCertificate() (*certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "resicache-chaos"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour), // a container's clock may be behind
		NotAfter:    time.Now().Add(7 * 24 * time.Hour),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:        true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	return &certificate{pem: string(text), config: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}}, nil
}

func (d *Deployment) installCertificate(ctx context.Context, ports []int) (err error) {
	files, ok := d.host.(FileWriter)
	if !ok {
		return errors.New("TLS needs a Host that is a FileWriter")
	}
	if d.certificate, err = newCertificate(); err != nil {
		return err
	}
	for _, port := range ports {
		if err := files.WriteFile(ctx, port, certificateFile, d.certificate.pem); err != nil {
			return err
		}
	}
	return nil
}

func tlsDirectives(port int) string {
	return fmt.Sprintf(`port 0
tls-port %d
tls-cert-file %[2]s
tls-key-file %[2]s
tls-ca-cert-file %[2]s
tls-replication yes
tls-cluster yes`, port, certificateFile)
}

// TLSConfig returns what a client needs to connect, or nil without Options.TLS. It also suits a proxy that
// stands in for the servers.
func (d *Deployment) TLSConfig() *tls.Config {
	if d.certificate == nil {
		return nil
	}
	return d.certificate.config.Clone()
}
