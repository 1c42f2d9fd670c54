package report

import (
	"encoding/xml"
	"io"
	"strings"

	"github.com/resicache/resicache-go/chaos"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Time     float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string     `xml:"classname,attr"`
	Name    string     `xml:"name,attr"`
	Time    float64    `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes r as JUnit XML. A violation is a failure, and an inconclusive scenario an error.
func JUnit(w io.Writer, r chaos.Report) error {
	suite := junitSuite{
		Name: "resicache-chaos", Tests: len(r.Results), Time: r.Seconds,
		Failures: r.Count(chaos.Violated), Errors: r.Count(chaos.Inconclusive), Skipped: r.Count(chaos.Skipped, chaos.NotApplicable),
	}
	for _, result := range r.Results {
		c := junitCase{Class: result.Subject, Name: result.Scenario, Time: result.Seconds, Output: Figures(result)}
		switch result.Status {
		case chaos.Violated:
			first, _, _ := strings.Cut(result.Details(), "\n")
			c.Failure = &junitNote{result.Verdict() + "; " + first, result.Details()}
		case chaos.Inconclusive:
			c.Error = &junitNote{result.Reason, result.Details()}
		case chaos.Skipped, chaos.NotApplicable:
			c.Skipped = &junitNote{Message: result.Reason}
		default:
			c.Output = strings.TrimSpace(c.Output + "\n" + result.Details())
		}
		suite.Cases = append(suite.Cases, c)
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	}
	return err
}
