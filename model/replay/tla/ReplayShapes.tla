---------------------------- MODULE ReplayShapes ----------------------------
EXTENDS Shapes, Sentences

BodyFacts(s) ==
  LET body == entry.bodies[s] IN
  When(body.value # NoBody.value, {"row holds " \o V(body.value) \o " of the " \o s \o " shape"})
  \cup When(Usable(s), {"the " \o s \o " shape hits " \o V(body.value)})

EntryFacts ==
  CASE entry.kind = "lease" -> {"row is leased to " \o entry.holder}
    [] entry.kind = "value" -> {"row ends in " \o ToString(entry.ends), "row is fresh for " \o ToString(entry.ends)}
                                 \cup UNION {BodyFacts(s) : s \in Shapes}
    [] OTHER -> {"row is " \o entry.kind}

Operation == [acquire |-> "acquire row", load |-> "tag_pin tag", fill |-> "fill row"]

Facts ==
  EntryFacts \cup UNION {When(reader[s].pc # "idle", Sends(s, Operation[reader[s].pc])) : s \in Shapes}
  \cup When(Write = "update" /\ writer = "commit", Paused("writer", "writing"))
  \cup When(Write = "update" /\ writer = "finish", Sends("writer", "unmark row"))

Returned == When(writer # "done" /\ writer' = "done", Returning("writer", "nil"))
Label == IF step'[1] = "Acquire" /\ faults' > faults THEN step' \o <<"twice">> ELSE step'

\* A lookup that finds a mark asks for no grant.
NoFlightUnderMark == step'[1] = "Lookup" => entry.kind # "mark"

Edge == NoFlightUnderMark /\ PrintEdge(View, View', Label, Facts' \cup Returned)
=============================================================================
