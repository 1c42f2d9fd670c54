--------------------------- MODULE ReplayBacklog ----------------------------
EXTENDS Backlog, Sentences

\* The announcement is on the wire from the start only if nothing else is owed. Otherwise its own step sends it.
TaskFacts(t) ==
  When("change" \in task[t].left, Sends(t, "invalidate row"))
  \cup When("add" \in task[t].left /\ "announce" \notin task[t].landed, Sends(t, "bloom_add"))
  \cup When(task[t].left = {"announce"} /\ task[t].landed = {}, Sends(t, "announce"))

Facts ==
  {"a hit gets " \o V(entry), "another tier serves " \o V(copy)} \cup UNION {TaskFacts(t) : t \in Tasks}
  \cup When(filter = origin, {"the filter has the key"})
  \cup When(owed # {}, {"the key is owed"})
  \cup When(Returned, IF Bypasses THEN {"the store bypasses Redis"} ELSE {"the store reads " \o V(own)})
  \cup When(Returned /\ task["retry"].pc = "idle" /\ Guarded, {"the store asks the filter"})

Action == step'[1]
Who    == IF Action = "RetryFails" THEN "retry" ELSE step'[2]

AfterStep ==
  When(Action = "Succeed" /\ Who \in Writes, Returning(Who, "nil"))
  \cup When(Action = "Postpone", Returning(Who, "an error"))
  \cup When(Action \in {"Postpone", "RetryFails"} /\ task[Who].left \cap {"change", "announce"} = {"announce"},
            {Who \o " is refused its announcement"})

\* The code announces only when the add has landed or failed.
AddsFirst == Action = "Land" /\ step'[3] = "add" => "announce" \notin task[Who].landed
\* The writes are alike, so v begins first.
InOrder == step' = <<"Commit", "w">> /\ "v" \in Writes => task["v"].pc # "idle"

Edge == AddsFirst /\ InOrder /\ PrintEdge(View, View', step', Facts' \cup AfterStep)
=============================================================================
