package speed

// Goal bounds our figure: from below where more is better, and otherwise from above.
type Goal struct {
	Text   string `json:"text"`
	Metric Metric `json:"metric"`
	// Bound is a multiple of the best rival's figure, or with no rivals a figure itself.
	Bound  float64  `json:"bound"`
	Rivals []string `json:"rivals,omitempty"`
	// Of names the series that is judged. Default Ours.
	Of string `json:"of,omitempty"`
}

// Status is whether a goal was met.
type Status string

// A goal is not judged unless we and all its rivals ran.
const (
	Met       Status = "met"
	NotMet    Status = "not met"
	NotJudged Status = "not judged"
)

// Verdict is a goal and how a row did against it.
type Verdict struct {
	Goal
	Status       Status
	Ours, Theirs float64
	Rival        string // the best of those that ran
}

// Verdicts judges each goal of the row.
func (r Row) Verdicts() (verdicts []Verdict) {
	for _, goal := range r.Goals {
		verdicts = append(verdicts, r.Judge(goal))
	}
	return verdicts
}

// Judge sets the row against a goal.
func (r Row) Judge(goal Goal) Verdict {
	v := Verdict{Goal: goal, Status: NotJudged}
	if v.Of == "" {
		v.Of = Ours
	}
	asGood := func(a, b float64) bool { return a == b || a > b == goal.Metric.Unit.MoreIsBetter() }
	var complete bool
	if v.Ours, complete = r.Figure(v.Of, goal.Metric); !complete {
		return v
	}
	limit := goal.Bound
	for _, name := range goal.Rivals {
		figure, ran := r.Figure(name, goal.Metric)
		if complete = complete && ran; ran && (v.Rival == "" || asGood(figure, v.Theirs)) {
			v.Rival, v.Theirs, limit = name, figure, goal.Bound*figure
		}
	}
	switch {
	case complete && asGood(v.Ours, limit):
		v.Status = Met
	case complete:
		v.Status = NotMet
	}
	return v
}
