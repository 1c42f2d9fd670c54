----------------------------- MODULE FlightFacts ----------------------------
(* The facts that the replays of SingleFlight and Close share.                *)
EXTENDS SingleFlight, RedisFacts

Calling == {c \in Callers : caller[c].pc \in {"lookup", "flying", "inline"}}

State ==
  SharedFacts \cup LoaderFacts(flight) \cup {"calling " \o c : c \in Calling}
  \cup {"loading " \o c : c \in {d \in Callers : caller[d].pc = "inline"}}
  \cup (IF inVain THEN {"entry follows a load in vain"} ELSE {})

Result(s) == CASE s.pc = "done" -> Row(s.value) [] s.pc = "failed" -> " error" [] OTHER -> " cancelled"

Returned == {"returned " \o c \o Result(caller'[c]) : c \in {d \in Calling \ Calling' : caller'[d].pc # "crashed"}}
=============================================================================
