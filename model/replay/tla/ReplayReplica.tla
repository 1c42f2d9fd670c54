--------------------------- MODULE ReplayReplica ----------------------------
EXTENDS Replica, Sentences

Key(name) == IF name = "own" THEN "tag" ELSE name
Kind == [version |-> "version", young |-> "young version", foreign |-> "foreign version"]

TagFacts(name) ==
  LET t == tag[name] IN
  CASE t.kind = "missing" -> {Key(name) \o " is missing"}
    [] t.kind = "mark"    -> MarkedBy(Key(name), t.marks)
    [] OTHER              -> {Key(name) \o " is a " \o Kind[t.kind] \o " aged " \o ToString(t.age)}

EntryFacts ==
  MarkedBy("row", entry.marks)
  \cup When(entry.kind = "lease", {"row is leased"})
  \cup When(entry.kind = "value", {"a hit gets " \o V(entry.value)})
  \cup When(entry.ends # Never, {"row ends within the lag"})

FlightFacts ==
  When(At("acquire"), Sends("flight", "acquire row"))
  \cup When(At("pin slot"), Sends("flight", "tag_pin slot"))
  \cup When(At("pin own") \/ At("pin named") \/ (At("pin slot") /\ Source = "key"), Sends("flight", "tag_pin tag"))
  \cup When(At("start"), Paused("flight", "starting"))
  \cup When(At("load"), Paused("flight", "loading"))
  \cup When(At("load") /\ Asks, {"MustReadPrimary is " \o IF flight.old THEN "false" ELSE "true"})
  \cup When(At("fill"), {"flight has loaded " \o V(flight.value)})

\* A writer that has crashed has at most its commit left.
WriterFacts(w) ==
  When(writer[w].steps # Plan(w),
    When(Due(w, "mark"), Sends(w, "mark row") \cup Sends(w, "mark slot"))
    \cup UNION {When(Due(w, "mark " \o name), Sends(w, "mark " \o Key(name)))
                  \cup When(Due(w, "renew " \o name), Sends(w, "tag_renew " \o Key(name))) : name \in DOMAIN tag}
    \cup When(Due(w, "commit") /\ Len(writer[w].steps) > 1, Paused(w, "writing"))
    \cup When(Due(w, "unmark"), Sends(w, "unmark row"))
    \cup When(Due(w, "invalidate"), Sends(w, "invalidate row"))
    \cup When(Due(w, "sweep") /\ writer[w].wait = 0, Sends(w, "scan")))

Facts == EntryFacts \cup FlightFacts \cup UNION {TagFacts(name) : name \in DOMAIN tag} \cup UNION {WriterFacts(w) : w \in Writers}

Action == step'[1]
Who    == step'[2]

Returned ==
  When(Action = "Fill", Returning("flight", V(flight.value)))
  \cup When(Action \in {"TagRenew", "Unmark", "Invalidate", "OnOldPrimary"} /\ writer'[Who] = Gone, Returning(Who, "nil"))

Expired == IF entry'.marks # entry.marks THEN "entry" ELSE CHOOSE name \in DOMAIN tag : tag'[name] # tag[name]
Label == IF Action = "MarkExpires" THEN step' \o <<Expired>> ELSE step'

\* The code takes a young primary's grant, which ends within a second. That is for Failover.
NoYoungGrant == Action = "Acquire" => young = 0
\* The key's tag is pinned in the same command as the slot, so it fails with that.
PinsFailTogether == Action = "PinFails" /\ Source = "key" => At("pin own")
\* The code cuts a life by the time that the load took, and may store nothing. The spec has only the bound.
QuickUnaskedLoad == Action = "Tick" /\ ~Asks => flight = NoFlight \/ At("acquire") \/ At("pin slot") \/ At("fill")
\* The flight's own pins show what one does to a version that stays.
OtherPinCounts == Who = "other" => tag' # tag

\* What only the promise reads is left out. `pending` is rebuilt, since TLC has two texts for an empty one.
ReplaySpec == Spec
ReplayView == <<[v \in 1..origin |-> pending[v]], redis,
                flight.steps, flight.old, flight.replica, flight.wasOld, flight.value, flight.current,
                [w \in Writers |-> <<writer[w].steps, writer[w].wait>>], faults>>

Edge ==
  /\ NoYoungGrant /\ PinsFailTogether /\ QuickUnaskedLoad /\ OtherPinCounts
  /\ PrintEdge(ReplayView, ReplayView', Label, Facts' \cup Returned)
InitialEdge == PrintInitial(ReplayView, step, Facts)
=============================================================================
