-------------------------- MODULE ReplayLocalTier ---------------------------
(* The spec lets a store do anything at any time. The code has timers, and a  *)
(* tick is two of its beats, so only some of those behaviours are replayed.   *)
EXTENDS LocalTier, Edges

VARIABLE beaten   \* the stores that have used up this tick's heartbeat

Action == step'[1]
Actor  == step'[2]

IsReleased(w) == writer[w].pc = "waiting" /\ writer[w].settled = 0 /\ \A m \in Members : Released(w, m)
JustTicked    == step[1] = "Tick"
Resubscribes  == JustTicked /\ \E m \in Members : member[m].line = "down"

Possible ==
  \* What the code does at once. A commit changes nothing that a store can see.
  /\ (\E w \in Writers : IsReleased(w)) => Action = "Proceed" /\ IsReleased(Actor)
  /\ (\E w \in Writers : writer[w].pc = "committed") => Action = "Invalidate"
  /\ Resubscribes <=> Action = "Subscribe"
  \* A heartbeat is sent a beat after the one before, or once that one has returned.
  /\ Action = "Heartbeat" => Actor \notin beaten /\ IF Actor \in Members THEN member[Actor].beat = Nothing ELSE Writing(Actor)
  \* A lease that waits for announcements is given up a beat after its heartbeat was sent.
  /\ Action # "SkipAhead"
  /\ \A m \in Members : member'[m].offer # Nothing => member'[m].offer.value.until = Lease
  \* A member leaves between two heartbeats, and then only drains its inbox.
  /\ \A m \in Members :
       /\ member'[m].gone => member'[m].beat = Nothing
       /\ member[m].gone /\ Actor = m => Action \in {"Acknowledge", "Close"} \/ (Action = "Receive" /\ member[m].unread > 0)
       /\ member[m].gone /\ Action = "Tick" => member[m].line = "closed"
       /\ Cardinality(member'[m].owes) <= 1

ReplaySpec ==
  /\ Init /\ beaten = IF StartWarm THEN Members ELSE {}
  /\ [][/\ Next
        /\ beaten' = CASE Action = "Tick" -> {}
                       [] Action \in {"Heartbeat", "HeartbeatReturns"} -> beaten \cup {Actor}
                       [] OTHER -> beaten]_<<vars, beaten>>

ReplayView == <<View, beaten, Resubscribes>>

Position(at) == ToString(at.incarnation) \o "." \o ToString(at.sequence)
Left(what, ticks) == IF ticks > 0 THEN {what \o " for " \o ToString(ticks)} ELSE {}
When(condition, fact) == IF condition THEN {fact} ELSE {}

RosterFacts ==
  When(~Gone, "roster at " \o Position(roster.at)) \cup Left("unsettled", roster.settled) \cup Left("busy", roster.busy)
  \cup UNION {Left(m \o " is listed", roster.listed[m].left) : m \in Members}

MemberFacts(m) ==
  LET s == member[m] IN
  When(s.from = 0 /\ s.until > 0, m \o " keeps copies")
  \cup (IF s.copy # Nothing /\ s.until > 0 THEN {m \o " serves v" \o ToString(s.copy.value)} ELSE {})
  \cup {m \o " has message " \o ToString(i) \o " at " \o Position(s.inbox[i].at) : i \in DOMAIN s.inbox}
  \cup {m \o " acknowledges " \o Position(n.at) : n \in s.owes}
  \cup When(s.beat # Nothing, m \o " awaits a heartbeat")
  \cup When(s.lookup # Nothing, "hint " \o m \o " awaits a lookup")

\* The code does not wait for the step Proceed.
WriterFact(w) ==
  LET s == writer[w]
      pc == IF IsReleased(w) THEN (IF s.value = 0 THEN "write" ELSE "done") ELSE s.pc
  IN w \o " is at " \o IF pc = "committed" THEN (IF Write = "update" THEN "write" ELSE "idle") ELSE pc

State == RosterFacts \cup UNION {MemberFacts(m) : m \in Members} \cup {WriterFact(w) : w \in Writers}

Edge == Possible /\ PrintEdge(ReplayView, ReplayView', step', State')
=============================================================================
