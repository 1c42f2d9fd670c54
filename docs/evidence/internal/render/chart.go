package main

import (
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/speed"
)

// The chart's layout, in pixels.
const (
	panelWidth, panelHeader, panelGap = 500, 26, 16
	barStep, barRoom                  = 16, 210
	chartHeader                       = 50
)

// chart has a panel for each row, in two columns, with the row's first figure.
type chart struct {
	Width, Height int
	Panels        []panel
}

type panel struct {
	X, Y, Height int
	Title, Unit  string
	Count        string // names what the speed may have cost, such as stale reads
	Bars         []bar
	Goals        []float64
}

// bar has its lengths in pixels.
type bar struct {
	Y                 int
	Name, Text, Class string
	Median, Low, High float64
	Count             string
}

// Chart draws the rows of the goals.
func (p performance) Chart() chart {
	c := chart{Width: 2 * panelWidth, Height: chartHeader}
	for pair := range slices.Chunk(p.Goals, 2) {
		height := 0
		for column, row := range pair {
			panel := newPanel(row.Row)
			panel.X, panel.Y = column*panelWidth, c.Height
			c.Panels, height = append(c.Panels, panel), max(height, panel.Height)
		}
		c.Height += panelHeader + height + panelGap
	}
	return c
}

func newPanel(row speed.Row) panel {
	m := row.Columns[0]
	p := panel{Title: row.Title, Unit: m.Name, Height: len(row.Series) * barStep}
	if !m.Unit.MoreIsBetter() {
		p.Unit += ", less is better"
	}
	var longest float64
	for _, series := range row.Series {
		longest = max(longest, slices.Max(series.Rounds[m.Name]))
	}
	for _, v := range row.Verdicts() {
		if v.Metric == m && v.Rival != "" {
			p.Goals, longest = append(p.Goals, v.Bound*v.Theirs), max(longest, v.Bound*v.Theirs)
		}
	}
	scale := barRoom / longest
	for i := range p.Goals {
		p.Goals[i] *= scale
	}
	for i, series := range row.Series {
		figure, _ := series.Figure(m)
		rounds := series.Rounds[m.Name]
		b := bar{
			Y: i * barStep, Name: series.Name, Text: m.Unit.Format(figure), Class: class(series.Name),
			Median: figure * scale, Low: slices.Min(rounds) * scale, High: slices.Max(rounds) * scale,
		}
		for _, goal := range row.Goals {
			if count, ok := series.Figure(goal.Metric); ok && (goal.Metric.Unit == speed.Total || goal.Metric.Unit == speed.Most) {
				p.Count, b.Count = goal.Metric.Name, goal.Metric.Unit.Format(count)
			}
		}
		p.Bars = append(p.Bars, b)
	}
	return p
}

func class(name string) string {
	switch {
	case name == speed.Ours:
		return "ours"
	case strings.HasPrefix(name, speed.Aside):
		return "aside"
	case strings.HasPrefix(name, speed.GoCache):
		return "gocache"
	}
	return "bare"
}
