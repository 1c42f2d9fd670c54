------------------------- MODULE ReplayTagFailover --------------------------
EXTENDS TagFailover, Sentences

TagFact(x) ==
  LET t == server[x].tag IN
  "the tag on " \o x \o
    IF t.marked THEN " is mark" ELSE IF t = Missing THEN " is empty"
    ELSE " has version " \o ToString(t.version.stamp - 1) \o If(t.ends # Never, " for a second")

Facts ==
  {TagFact(x) : x \in Servers}
  \cup {"a hit on " \o x \o " gets " \o V(entry.value) : x \in {y \in Servers : Current(y, entry.listed)}}
  \cup When(copy # NoCopy, {"the copy is " \o V(copy.value)})
  \cup When(flight.pc = "load", Paused("flight", "loading"))
  \cup When(flight.pc = "pin after", Sends("flight", "tag_pin"))
  \cup When(flight.pc = "fill", Sends("flight", "fill"))

Action == step'[1]

Returned ==
  When(flight # NoFlight /\ flight' = NoFlight, Returning("flight", V(flight.value)))
  \cup When(Action = "TagRenew", Returning("writer", "nil"))

Label == IF Action = "Promote" /\ TwoPrimaries' THEN step' \o <<"switch">> ELSE step'

\* A copy depends on no later fill, so it is made between flights, and none begins while it lasts.
CopiesBetweenFlights == copy' # NoCopy => flight' = NoFlight
\* Of the steps that change nothing, only Tick is kept: it shows that what is to last does.
Changes == View' # View \/ Action = "Tick"

\* What only the promise reads is left out.
ReplaySpec == Spec
ReplayView == <<origin, server, births, entry, flight, copy, writer, faults>>

Edge == CopiesBetweenFlights /\ Changes /\ PrintEdge(ReplayView, ReplayView', Label, Facts' \cup Returned)
=============================================================================
