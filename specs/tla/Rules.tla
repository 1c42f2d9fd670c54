------------------------------- MODULE Rules -------------------------------
(* What every spec is configured with. Each rule of the protocol and each     *)
(* assumption has a name, and a config can take it away to show what breaks.  *)
EXTENDS Naturals, FiniteSets

CONSTANTS Without,    \* the rules and assumptions taken away; {} is the product
          Faults,     \* the kinds of fault that may happen
          MaxFaults   \* how many may happen in one behaviour

VARIABLE faults       \* how many have happened

Rule(name)    == name \notin Without
Assumed(name) == name \notin Without

Fault(kind) == kind \in Faults /\ faults < MaxFaults /\ faults' = faults + 1

Max(a, b) == IF a > b THEN a ELSE b
Min(a, b) == IF a < b THEN a ELSE b
=============================================================================
