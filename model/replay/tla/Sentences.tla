----------------------------- MODULE Sentences ------------------------------
(* The facts that model/replay/internal/stepwise says alike for every spec.   *)
EXTENDS Edges

When(condition, facts) == IF condition THEN facts ELSE {}
V(version) == "v" \o ToString(version)

Sends(who, operation)   == {who \o " sent " \o operation}
Paused(who, at)         == {who \o " is " \o at}
Returning(who, result)  == {who \o " returned " \o result}
MarkedBy(key, writers)  == {key \o " is marked by " \o w : w \in writers}
=============================================================================
