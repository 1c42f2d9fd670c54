---------------------------- MODULE RedisFacts -----------------------------
(* The facts that SingleFlight and StaleTaskFence share.                      *)
EXTENDS Redis, Edges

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

SharedFacts == EntryFacts \cup {CommandFact(c) : c \in wire} \cup {ReplyFact(r) : r \in replies}

LoaderFacts(states) ==
  {"loading " \o t : t \in {u \in DOMAIN states : states[u].pc = "load"}} \cup
  {"loaded " \o t \o Row(states[t].value) : t \in {u \in DOMAIN states : states[u].pc = "loaded"}} \cup
  {"hint waiting " \o t : t \in {u \in DOMAIN states : states[u].pc = "waiting"}}
=============================================================================
