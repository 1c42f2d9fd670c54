----------------------------- MODULE ReplayClose ----------------------------
EXTENDS Close, FlightFacts

ReplaySpec == CloseSpec
ReplayView == CloseView

StoreFacts == IF store = "open" THEN {} ELSE {"store " \o store}

\* Calls that fail within one step.
Errors ==
  IF step'[1] \in {"RefuseWrite", "WriteFails"} \/ (step'[1] = "Begin" /\ Refusing(step'[2]))
  THEN {"returned " \o step'[2] \o " error"} ELSE {}

Edge == PrintEdge(CloseView, CloseView', step', State' \cup StoreFacts' \cup Returned \cup Errors)
=============================================================================
