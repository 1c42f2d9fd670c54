package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const (
	jarURL     = "https://github.com/tlaplus/tlaplus/releases/download/v1.7.4/tla2tools.jar"
	jarSHA256  = "936a262061c914694dfd669a543be24573c45d5aa0ff20a8b96b23d01e050e88"
	maxJarSize = 32 << 20
)

// findJar returns the jar that TLA2TOOLS names, or else the pinned release.
func findJar(ctx context.Context) (string, error) {
	if jar := os.Getenv("TLA2TOOLS"); jar != "" {
		if _, err := os.Stat(jar); err != nil {
			return "", fmt.Errorf("TLA2TOOLS: %w", err)
		}
		return filepath.Abs(jar)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	jar := filepath.Join(cache, "resicache", "tla2tools-1.7.4.jar")
	if err := download(ctx, jarURL, jarSHA256, jar); err != nil {
		return "", fmt.Errorf("%w; or set TLA2TOOLS to a tla2tools.jar of v1.7.4", err)
	}
	return jar, nil
}

// download leaves a file with that checksum at the path, or fails.
func download(ctx context.Context, url, checksum, path string) error {
	sum := func(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
	if data, err := os.ReadFile(path); err == nil && sum(data) == checksum {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxJarSize))
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", url, err)
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", url, response.Status)
	case sum(data) != checksum:
		return fmt.Errorf("%s has the SHA-256 %s, not %s", url, sum(data), checksum)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
