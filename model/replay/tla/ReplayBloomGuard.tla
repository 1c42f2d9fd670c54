-------------------------- MODULE ReplayBloomGuard --------------------------
EXTENDS BloomGuard, Edges

State ==
  {"filter " \o filter.state \o If(filter.grant # NoGrant, " by " \o filter.grant.token) \o If(filter.has, " with the key"),
   "marked for " \o ToString(marked),
   IF Rejected THEN "a read is rejected" ELSE "a read passes"}
  \cup {"scanning " \o b : b \in {c \in Builders : builder[c].pc = "scan" /\ builder[c].wait = 0}}
  \cup {"sent " \o b \o " " \o builder[b].pc : b \in {c \in Builders : builder[c].pc \in {"merge", "finish", "discard"}}}
  \cup {"late " \o c.by \o " " \o c.script : c \in late}
  \cup (IF writer = "done" THEN {"the write has returned"} ELSE {})

Returned ==
  {"returned " \o b \o IF builder[b].pc = "finish" /\ Ours(NextCommand(b)) THEN " ok" ELSE " error" :
     b \in {c \in Builders : builder[c].pc # "done" /\ builder'[c].pc = "done"}}

\* The code renews a mark by a timer, so time must have passed since the last renewal.
Possible == step'[1] = "Mark" => marked < MarkLife

Label == step' \o IF late \subseteq late' THEN <<>> ELSE <<"late">>

InitialEdge == PrintInitial(View, <<step[1], filter.state>>, State)
Edge == Possible /\ PrintEdge(View, View', Label, State' \cup Returned)
=============================================================================
