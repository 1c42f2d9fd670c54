------------------------ MODULE ReplayStaleTaskFence ------------------------
EXTENDS StaleTaskFence, RedisFacts

Calling == {t \in Tasks : task[t].calling}

State ==
  SharedFacts \cup LoaderFacts(task) \cup {"calling " \o t : t \in Calling}
  \cup {"writing " \o t : t \in {u \in Tasks : task[u].pc \in {"write", "committed"}}}

\* The spec judges an answer as it is given and keeps none, so it is read off the step.
Result(t) ==
  LET delivered == step'[1] = "Deliver"
      hits == {r \in replies : r.to.by = t /\ r.answer.code = "value"}
  IN CASE ~Reads(t) -> IF delivered /\ task[t].pc \in {"fill", "unmark", "invalidate", "scan"} THEN " ok" ELSE " error"
       [] Reads(t) /\ delivered /\ hits # {} -> Row((CHOOSE r \in hits : TRUE).answer.value)
       [] Reads(t) /\ task[t].pc \in {"loaded", "fill", "fenced"} -> Row(task[t].value)
       [] OTHER -> " error"

Returned == IF step'[1] = "Crash" THEN {} ELSE {"returned " \o t \o Result(t) : t \in Calling \ Calling'}

Edge == PrintEdge(View, View', step', State' \cup Returned)
=============================================================================
