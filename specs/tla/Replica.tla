------------------------------ MODULE Replica ------------------------------
(* One key whose loader may read a database replica that is up to Lag behind. *)
(* It may do so only on evidence that nothing was written lately: the age of  *)
(* the hidden tag of the key's slot, and of the value's own tag. Tags shows   *)
(* that no version comes back, so a flag says whether a listed one is still   *)
(* current. Times are in ticks.                                               *)
EXTENDS Rules, Sequences

CONSTANTS Lag,
          Writers,   \* each writes once, as its name says
          Source,    \* who names the value's tag: the "key", the "loader", or "nobody"
          Asks       \* whether the loader calls MustReadPrimary; if not, it always reads the replica

VARIABLES origin,
          pending,    \* by commit: how much longer the replica may lack it
          entry,
          tag,        \* the "slot" tag, and the value's "own"
          young,      \* how much longer the slot's primary is young
          flight, writer,
          promised,   \* the newest value that a write which returned stands for
          step

redis == <<entry, tag, young>>
database == <<origin, pending>>
View == <<database, redis, flight, writer, promised, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
Down(ticks) == Max(ticks, 1) - 1

Never == 99   \* an end that does not count down
Closer(ends) == IF ends = Never THEN ends ELSE Down(ends)

\* The oldest value that the replica may hold.
Replicated == Cardinality({v \in 1..origin : pending[v] = 0})

Empty == [kind |-> "empty", value |-> 0, current |-> TRUE, ends |-> Never, marks |-> {}]
Marks(ms) == IF ms = {} THEN Empty ELSE [Empty EXCEPT !.kind = "mark", !.marks = ms]

Missing == [kind |-> "missing",   \* or "mark", "version", "young" if born on a young primary, or "foreign"
            age  |-> 0,           \* counted up to Lag
            marks |-> {}]
OldTag == [Missing EXCEPT !.kind = "version", !.age = Lag]
TagMarks(ms) == IF ms = {} THEN Missing ELSE [Missing EXCEPT !.kind = "mark", !.marks = ms]

NoFlight == [steps    |-> <<>>,    \* those that are left
             old      |-> TRUE,    \* all its evidence is older than the lag
             replica  |-> FALSE,   \* its loader read the replica
             wasOld   |-> FALSE,   \* the value's tag was older than the lag when the load began
             value    |-> 0,
             current  |-> TRUE,    \* the value's tag has the version that it had at the pin, or when the load began
             promised |-> 0,       \* these two when it began
             origin   |-> 0]

\* The steps of each kind of write, in order.
If(condition, steps) == IF condition THEN steps ELSE <<>>
Finish(last) == IF ~Rule("RenewSlot") THEN <<last>>
                ELSE IF Rule("RenewFirst") THEN <<"renew slot", last>> ELSE <<last, "renew slot">>
Plan(w) ==
  CASE w \in {"update", "update-2"} -> <<"mark">> \o If(Rule("MarkSlot"), <<"mark slot">>) \o <<"commit">> \o Finish("unmark")
    [] w = "invalidate"     -> <<"commit">> \o Finish("invalidate")
    [] w = "invalidate-key" -> <<"commit", "mark", "mark slot">> \o Finish("unmark")   \* Store.Invalidate
    [] w = "clear"          -> <<"commit", "sweep">>
    [] w = "commit-tag"     -> <<"mark own", "commit", "renew own">>
    [] w = "invalidate-tag" -> <<"commit", "mark own", "renew own">>

Gone == [steps |-> <<>>, value |-> 0, wait |-> 0]

Init ==
  /\ origin = 0 /\ pending = <<>> /\ entry = Empty /\ young = 0
  /\ tag \in [{"slot", "own"} -> {Missing, OldTag}] /\ (Source = "nobody" => tag["own"] = Missing)
  /\ flight = NoFlight /\ writer = [w \in Writers |-> [Gone EXCEPT !.steps = Plan(w)]]
  /\ promised = 0 /\ faults = 0 /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* Tags. *)

Newborn(name) == [Missing EXCEPT !.kind = IF name = "slot" /\ young > 0 THEN "young" ELSE "version"]

Old(t) ==
  LET aged == t.age >= IF Rule("WholeLag") THEN Lag ELSE Lag - 1 IN
  CASE t.kind = "version" -> aged
    [] t.kind = "missing" -> ~Rule("MissingIsYoung")
    [] t.kind = "mark"    -> ~Rule("MarkedIsYoung")
    [] t.kind = "foreign" -> aged /\ ~Rule("ForeignIsYoung")
    [] t.kind = "young"   -> aged /\ ~Rule("YoungPrimaryIsYoung")

\* Whatever lists the value's tag is outdated by a change of it.
Changes(name, t) ==
  /\ tag' = [tag EXCEPT ![name] = t]
  /\ entry' = IF name = "own" /\ entry.kind = "value" THEN Empty ELSE entry
  /\ flight' = IF name = "own" /\ flight # NoFlight THEN [flight EXCEPT !.current = FALSE] ELSE flight

-----------------------------------------------------------------------------
(* Flights: one at a time, again and again. Each stands for every caller that *)
(* began before it did.                                                       *)

Evidence == <<"pin slot">> \o If(Source = "key", <<"pin own">>)
Loading  == IF Source = "loader" THEN <<"start", "load", "pin named">> ELSE <<"load">>

Flies(f, action) == flight' = f /\ Step(action, "flight") /\ UNCHANGED <<database, young, writer, promised>>
At(name) == flight.steps # <<>> /\ Head(flight.steps) = name
Advanced == [flight EXCEPT !.steps = Tail(@)]
Begun(steps) == [NoFlight EXCEPT !.steps = steps, !.promised = promised, !.origin = origin]

Begin ==
  /\ flight = NoFlight /\ UNCHANGED <<entry, tag, faults>>
  /\ Flies(Begun((IF Rule("EvidenceAfterGrant") THEN <<"acquire">> \o Evidence ELSE Evidence \o <<"acquire">>)
                   \o Loading \o <<"fill">>), "Begin")

\* It may replace any value, as an early reload does. Without a grant there is no evidence.
\* Failover has the grants of a young primary, which end within a second.
Acquire ==
  /\ At("acquire") /\ UNCHANGED <<tag, faults>>
  /\ IF entry.kind = "mark" \/ young > 0
     THEN UNCHANGED entry /\ Flies([flight EXCEPT !.steps = <<"load", "fill">>, !.old = ~Rule("NoGrantNoReplica")], "Acquire")
     ELSE entry' = [Empty EXCEPT !.kind = "lease"] /\ Flies(Advanced, "Acquire")

Pins(name) == tag' = [tag EXCEPT ![name] = IF @.kind \in {"missing", "foreign"} THEN Newborn(name) ELSE @]

\* A loader that was told that a replica will do must not have named a young tag.
AfterNamedTag(old, current) ==
  IF ~old /\ Asks /\ flight.replica /\ Rule("LoadAgain")
  THEN [Advanced EXCEPT !.steps = Loading \o @, !.old = FALSE, !.wasOld = FALSE, !.value = 0]
  ELSE [Advanced EXCEPT !.old = @ /\ (old \/ ~Rule("NamedTagsCutLife")), !.wasOld = FALSE, !.current = current]

TagPin ==
  /\ UNCHANGED <<entry, faults>>
  /\ \/ At("pin slot") /\ Pins("slot") /\ Flies([Advanced EXCEPT !.old = @ /\ Old(tag["slot"])], "TagPin")
     \/ /\ At("pin own") /\ Pins("own")
        /\ Flies([Advanced EXCEPT !.old = @ /\ (Old(tag["own"]) \/ ~Rule("KeyTagsAreEvidence")),
                                  !.current = tag["own"].kind # "mark"], "TagPin")
     \/ /\ At("pin named") /\ Pins("own")
        /\ Flies(AfterNamedTag(IF Rule("AgeWhenLoadBegan") THEN flight.wasOld /\ flight.current ELSE Old(tag["own"]),
                               flight.current), "TagPin")

PinFails ==
  /\ Fault("timeout") /\ UNCHANGED <<entry, tag>>
  /\ \/ At("pin slot") /\ Flies([Advanced EXCEPT !.old = @ /\ ~Rule("UnreadIsYoung")], "PinFails")
     \/ At("pin own") /\ Flies([Advanced EXCEPT !.old = FALSE, !.current = FALSE], "PinFails")
     \/ At("pin named") /\ Flies(AfterNamedTag(FALSE, FALSE), "PinFails")

\* The flight learns these two later, from the age that the pin of a named tag replies.
Start ==
  /\ At("start") /\ UNCHANGED <<entry, tag, faults>>
  /\ Flies([Advanced EXCEPT !.wasOld = Old(tag["own"]), !.current = tag["own"].kind = "version"], "Start")

Load ==
  LET replica == flight.old \/ ~Asks IN
  /\ At("load") /\ UNCHANGED <<entry, tag, faults>>
  /\ Flies([Advanced EXCEPT !.replica = replica, !.value = IF replica THEN Replicated ELSE origin], "Load")

\* Or release, if the value's tag is outdated. The lag is over one Lag from now at the latest.
Fill ==
  LET ends == IF flight.replica /\ ~flight.old /\ Rule("UnaskedEnds") THEN Lag ELSE Never IN
  /\ At("fill") /\ Flies(NoFlight, "Fill") /\ UNCHANGED <<tag, faults>>
  /\ entry' = IF entry.kind # "lease" THEN entry
              ELSE IF flight.current THEN [Empty EXCEPT !.kind = "value", !.value = flight.value, !.ends = ends]
              ELSE Empty

\* A flight of another key in the slot.
OtherPin ==
  /\ Pins("slot") /\ Step("TagPin", "other") /\ UNCHANGED <<database, entry, young, flight, writer, promised, faults>>

-----------------------------------------------------------------------------
(* Writes. *)

Due(w, name) == writer[w].steps # <<>> /\ Head(writer[w].steps) = name

Did(w, action) ==
  LET last == Len(writer[w].steps) = 1 IN
  /\ writer' = [writer EXCEPT ![w] = IF last THEN Gone ELSE [@ EXCEPT !.steps = Tail(@)]]
  /\ promised' = IF last THEN Max(promised, writer[w].value) ELSE promised
  /\ Step(action, w) /\ UNCHANGED <<database, young, faults>>

ChangesEntry(e) == entry' = e /\ UNCHANGED <<tag, flight>>

Mark(w) ==
  /\ \/ Due(w, "mark") /\ ChangesEntry(Marks(entry.marks \cup {w}))
     \/ \E name \in DOMAIN tag : Due(w, "mark " \o name) /\ Changes(name, TagMarks(tag[name].marks \cup {w}))
  /\ Did(w, "Mark")

Commit(w) ==
  /\ Due(w, "commit") /\ origin' = origin + 1
  /\ pending' = Append(pending, IF Assumed("LagIsKept") THEN Lag ELSE Lag + 1)
  /\ writer' = [writer EXCEPT ![w] = IF Len(@.steps) = 1 THEN Gone
                                     ELSE [steps |-> Tail(@.steps), value |-> origin + 1,
                                           wait |-> IF w = "clear" /\ Rule("ClearWaits") THEN Lag ELSE 0]]
  /\ Step("Commit", w) /\ UNCHANGED <<redis, flight, promised, faults>>

TagRenew(w) ==
  \E name \in DOMAIN tag :
    LET others == tag[name].marks \ {w} IN
    /\ Due(w, "renew " \o name) /\ Did(w, "TagRenew")
    /\ Changes(name, IF others # {} \/ tag[name] = Missing THEN TagMarks(others) ELSE Newborn(name))

Unmark(w) == Due(w, "unmark") /\ ChangesEntry(Marks(entry.marks \ {w})) /\ Did(w, "Unmark")

Invalidate(w) ==
  /\ Due(w, "invalidate") \/ (Due(w, "sweep") /\ writer[w].wait = 0)
  /\ ChangesEntry(Marks(entry.marks)) /\ Did(w, "Invalidate")

\* A commit that was under way may still land. Doubt shows that the marks outlast it.
Crash(w) ==
  /\ writer[w] # Gone /\ Fault("crash")
  /\ writer' = [writer EXCEPT ![w] = IF Due(w, "commit") THEN [Gone EXCEPT !.steps = <<"commit">>] ELSE Gone]
  /\ Step("Crash", w) /\ UNCHANGED <<database, redis, flight, promised>>

MarkExpires(w) ==
  /\ writer[w] = Gone
  /\ \/ w \in entry.marks /\ ChangesEntry(Marks(entry.marks \ {w}))
     \/ \E name \in DOMAIN tag : w \in tag[name].marks /\ Changes(name, TagMarks(tag[name].marks \ {w}))
  /\ Step("MarkExpires", w) /\ UNCHANGED <<database, young, writer, promised, faults>>

-----------------------------------------------------------------------------
(* Faults, and time. *)

Loses(marks) == Fault(IF marks = {} THEN "evict" ELSE "losemark")

Evict ==
  /\ \/ entry # Empty /\ Loses(entry.marks) /\ ChangesEntry(Empty) /\ Step("Evict", "entry")
     \/ \E name \in DOMAIN tag : tag[name] # Missing /\ Loses(tag[name].marks) /\ Changes(name, Missing) /\ Step("Evict", name)
  /\ UNCHANGED <<database, young, writer, promised>>

\* The entry and its slot's tag share a primary. The new one has an old tag, and an entry that counts as empty.
Promote(kind) ==
  /\ Fault(kind) /\ young' = (IF kind = "switch" THEN Lag ELSE 0)
  /\ entry' = Empty /\ tag' = [tag EXCEPT !["slot"] = [OldTag EXCEPT !.kind = "foreign"]]
  /\ Step("Promote", kind) /\ UNCHANGED <<database, flight, writer, promised>>

OnOldPrimary(w) ==
  /\ young > 0 /\ \E name \in {"mark", "mark slot", "renew slot", "unmark", "invalidate"} : Due(w, name)
  /\ Did(w, "OnOldPrimary") /\ UNCHANGED <<entry, tag, flight>>

Tick ==
  /\ pending' = [v \in 1..origin |-> Down(pending[v])] /\ young' = Down(young)
  /\ tag' = [name \in DOMAIN tag |-> IF tag[name].kind \in {"missing", "mark"} THEN tag[name]
                                     ELSE [tag[name] EXCEPT !.age = Min(@ + 1, Lag)]]
  /\ entry' = IF Closer(entry.ends) = 0 THEN Empty ELSE [entry EXCEPT !.ends = Closer(@)]
  /\ writer' = [w \in Writers |-> [writer[w] EXCEPT !.wait = Down(@)]]
  /\ Step("Tick", "") /\ UNCHANGED <<origin, flight, promised, faults>>

Next ==
  \/ Begin \/ Acquire \/ TagPin \/ PinFails \/ Start \/ Load \/ Fill \/ OtherPin
  \/ \E w \in Writers : \/ Mark(w) \/ Commit(w) \/ TagRenew(w) \/ Unmark(w) \/ Invalidate(w)
                        \/ Crash(w) \/ MarkExpires(w) \/ OnOldPrimary(w)
  \/ Evict \/ Promote("failover") \/ Promote("switch") \/ Tick

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

\* What a call that began now could get from a hit, or by joining the flight whose grant it sees.
OnOffer == (IF entry.kind = "value" THEN {entry.value} ELSE {})
             \cup (IF entry.kind = "lease" /\ At("fill") /\ flight.current THEN {flight.value} ELSE {})

\* P1.
Fresh == (At("fill") => flight.value >= flight.promised) /\ \A v \in OnOffer : v >= promised

\* More than P2 asks: a read gets nothing older than what the origin held when it began.
Linearizable == (At("fill") => flight.value >= flight.origin) /\ OnOffer \subseteq {origin}

\* All that is left of P1 for a loader that never asks.
StaleEnds == entry.kind = "value" /\ entry.value < promised => entry.ends <= Lag

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverReadsReplicaAfterWrite == ~(At("fill") /\ flight.replica /\ flight.promised > 0)
NeverCachesDuringLag        == ~(entry.kind = "value" /\ entry.value > Replicated)
NeverLoadsAgain             == ~(At("start") /\ flight.replica)
=============================================================================
