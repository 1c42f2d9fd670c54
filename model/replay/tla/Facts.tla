------------------------------- MODULE Facts -------------------------------
(* What the replay compares after each step, as a set of sentences. The Go    *)
(* side writes the same sentences about the real system.                      *)
EXTENDS Redis, Sequences, TLC

If(condition, text) == IF condition THEN text ELSE ""
Row(v)   == " v" \o ToString(v)
Grant(g) == If(g # NoGrant, " " \o g.token \o If(g # Backoff, "#" \o ToString(g.stamp)))

EntryFacts ==
  {"mark " \o m : m \in entry.marks} \cup
  {"entry " \o entry.kind \o If(entry.kind = "value", Row(entry.value) \o " of " \o entry.version)
            \o If(entry.held, Grant(entry.grant))
            \o If(entry.waited, " waited") \o If(entry.old, " old") \o If(entry.short, " short")}

CommandFact(c) ==
  (IF c.awaited THEN "sent " ELSE "late ") \o c.by \o " " \o c.script \o If(c.mode # "", " " \o c.mode)
  \o Grant(c.grant) \o If(c.script = "fill", Row(c.value)) \o If(c.version # "", " of " \o c.version)

ReplyFact(r) ==
  "reply " \o r.to.by \o " " \o r.to.script \o " " \o r.answer.code
  \o If(r.answer.code = "value", Row(r.answer.value) \o " of " \o r.answer.version) \o Grant(r.answer.grant)

RedisFacts == EntryFacts \cup {CommandFact(c) : c \in wire} \cup {ReplyFact(r) : r \in replies}

LoaderFacts(states) ==
  {"loading " \o t : t \in {u \in DOMAIN states : states[u].pc = "load"}} \cup
  {"loaded " \o t \o Row(states[t].value) : t \in {u \in DOMAIN states : states[u].pc = "loaded"}} \cup
  {"waiting " \o t : t \in {u \in DOMAIN states : states[u].pc = "waiting"}}

\* Comparing a value puts it in normal form, so that one state has one text.
Text(state) == IF state = state THEN ToString(state) ELSE ""

PrintEdge(from, to, facts) ==
  PrintT("edge|" \o Text(from) \o "|" \o Text(to) \o "|" \o step'[1] \o " " \o step'[2] \o " " \o step'[3]
         \o "|" \o ToString(facts))
=============================================================================
