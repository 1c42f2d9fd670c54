---------------------------- MODULE TagFailover ----------------------------
(* A tag whose primary fails over, and a value that lists it from a shard     *)
(* that never fails: the entry's own identity is no help. Any command may go  *)
(* to any server that accepts writes, under that server's identity. Failover  *)
(* shows how a store makes sure of that. Deadlines are countdowns, in ticks.  *)
EXTENDS Rules

CONSTANTS Writes,      \* how many InvalidateTags follow one another
          Second,      \* in ticks: the life of a version that is born on a young primary
          SwitchTime   \* in ticks

VARIABLES origin,
          server,
          births,     \* how many versions the tag has had; stands in for the servers' clocks
          entry, flight, copy,
          writer,
          promised,   \* the newest value that a write which returned stands for
          calm,       \* counts down one Second from when the last client switched
          step

View == <<origin, server, births, entry, flight, copy, writer, promised, calm, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
Down(ticks) == Max(ticks, 1) - 1

Servers == {"a", "b"}
Other(x) == IF x = "a" THEN "b" ELSE "a"

Never == 99   \* an end that does not count down
Closer(ends) == IF ends = Never THEN ends ELSE Down(ends)

NoVersion == [identity |-> 0, stamp |-> 0]
Missing   == [version |-> NoVersion, marked |-> FALSE, ends |-> Never]
FirstTag  == [Missing EXCEPT !.version = [identity |-> 1, stamp |-> 1]]

Empty    == [value |-> 0, listed |-> NoVersion]
NoFlight == [pc |-> "idle", value |-> 0, listed |-> NoVersion, began |-> 0]
NoCopy   == [value |-> 0, from |-> "", ends |-> Never]

Init ==
  /\ origin = 0 /\ births = 1 /\ entry = Empty /\ flight = NoFlight /\ copy = NoCopy
  /\ server = [x \in Servers |->
       [role     |-> IF x = "a" THEN "primary" ELSE "replica",   \* or "deposed", but accepting writes
        identity |-> 1,
        young    |-> 0,
        tag      |-> FirstTag]]
  /\ writer = "idle" /\ promised = 0 /\ calm = 0 /\ faults = 0 /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* Redis. *)

Accepts(x) == server[x].role # "replica"
TwoPrimaries == \A x \in Servers : Accepts(x)
NewIdentity == faults + 2

\* A store empties its tier when the primary that it used is replaced.
Replaced(x) == copy' = IF copy.from = x THEN NoCopy ELSE copy
OnlyServers == UNCHANGED <<origin, births, entry, flight, writer, promised>>

\* A replica's tag also stands for the snapshot that a primary restarts from.
Replicate(x) ==
  /\ faults < MaxFaults /\ server[x].role = "replica"
  /\ server' = [server EXCEPT ![x].tag = server[Other(x)].tag]
  /\ Step("Replicate", x) /\ OnlyServers /\ UNCHANGED <<copy, calm, faults>>

\* In a "failover" the old primary is dead or refuses writes. In a "switch" it accepts them for a while.
Promote(x, kind) ==
  /\ server[x].role = "replica" /\ Fault(kind)
  /\ server' = [server EXCEPT ![x] = [@ EXCEPT !.role = "primary", !.identity = NewIdentity, !.young = SwitchTime],
                              ![Other(x)].role = IF kind = "switch" THEN "deposed" ELSE "replica"]
  /\ IF kind = "switch" THEN calm' = Second /\ UNCHANGED copy ELSE Replaced(Other(x)) /\ UNCHANGED calm
  /\ Step("Promote", x) /\ OnlyServers

Retire(x) ==
  /\ server[x].role = "deposed" /\ server' = [server EXCEPT ![x].role = "replica"] /\ Replaced(x)
  /\ Step("Retire", x) /\ OnlyServers /\ UNCHANGED <<calm, faults>>

Restart(x) ==
  /\ server[x].role = "primary" /\ ~TwoPrimaries /\ Fault("restart") /\ Replaced(x)
  /\ server' = [server EXCEPT ![x].identity = NewIdentity, ![x].tag = server[Other(x)].tag]
  /\ Step("Restart", x) /\ OnlyServers /\ UNCHANGED calm

Puts(x, t) == server' = [server EXCEPT ![x].tag = t]
Trusted(x) == LET v == server[x].tag.version IN v # NoVersion /\ (v.identity = server[x].identity \/ ~Rule("TagIdentity"))

Born(x, endsIfYoung) ==
  /\ births' = births + 1
  /\ Puts(x, [version |-> [identity |-> server[x].identity, stamp |-> births + 1], marked |-> FALSE,
              ends |-> IF server[x].young > 0 /\ endsIfYoung THEN Second ELSE Never])

-----------------------------------------------------------------------------
(* Reads: one flight at a time, again and again. Its tag is pinned before the *)
(* load if the key gives it, and after the load if the loader names it.       *)

Flies(f, action, who) == flight' = f /\ Step(action, who) /\ UNCHANGED <<origin, copy, writer, promised, calm, faults>>

Current(x, listed) == Accepts(x) /\ Trusted(x) /\ listed = server[x].tag.version

TagPin(x) ==
  LET pinned == server'[x].tag.version IN
  /\ flight.pc \in {"idle", "pin after"} /\ Accepts(x) /\ ~server[x].tag.marked /\ UNCHANGED entry
  /\ IF ~Trusted(x) THEN Born(x, Rule("YoungPinEnds"))
     ELSE Puts(x, [server[x].tag EXCEPT !.ends = IF Rule("PinKeepsEnd") THEN @ ELSE Never]) /\ UNCHANGED births
  /\ Flies(IF flight.pc = "idle" THEN [NoFlight EXCEPT !.pc = "load", !.listed = pinned]
           ELSE IF pinned.stamp > flight.began THEN NoFlight
           ELSE [flight EXCEPT !.pc = "fill", !.listed = pinned, !.began = 0], "TagPin", x)

Load ==
  /\ flight.pc \in {"idle", "load"} /\ UNCHANGED <<server, births, entry>>
  /\ Flies(IF flight.pc = "idle" THEN [NoFlight EXCEPT !.pc = "pin after", !.value = origin, !.began = births]
           ELSE [flight EXCEPT !.pc = "fill", !.value = origin], "Load", "")

Fill ==
  /\ flight.pc = "fill" /\ entry' = [value |-> flight.value, listed |-> flight.listed]
  /\ Flies(NoFlight, "Fill", "") /\ UNCHANGED <<server, births>>

\* Pages has the races between this and an announcement.
Keep(x) ==
  /\ Current(x, entry.listed)
  /\ copy' = [value |-> entry.value, from |-> x, ends |-> IF Rule("CopyEndsWithTag") THEN server[x].tag.ends ELSE Never]
  /\ Step("Keep", x) /\ OnlyServers /\ UNCHANGED <<server, calm, faults>>

-----------------------------------------------------------------------------
(* Writes. The roster is on the entry's shard, so every announcement arrives. *)

Moves(from, to, action, who) == writer = from /\ writer' = to /\ Step(action, who) /\ UNCHANGED <<entry, flight, calm, faults>>

Commit ==
  /\ origin < Writes /\ origin' = origin + 1
  /\ Moves("idle", "mark", "Commit", "") /\ UNCHANGED <<server, births, copy, promised>>

Mark(x) ==
  /\ Accepts(x) /\ Puts(x, [Missing EXCEPT !.marked = TRUE])
  /\ Moves("mark", "renew", "Mark", x) /\ UNCHANGED <<origin, births, copy, promised>>

\* With the announcement that follows it.
TagRenew(x) ==
  /\ Accepts(x) /\ Moves("renew", "idle", "TagRenew", x)
  /\ IF server[x].tag = Missing THEN UNCHANGED <<server, births>> ELSE Born(x, Rule("YoungRenewalEnds"))
  /\ copy' = NoCopy /\ promised' = origin /\ UNCHANGED origin

MarkExpires(x) ==
  /\ server[x].tag.marked /\ writer # "renew" /\ Accepts(x) /\ Puts(x, Missing)
  /\ Step("MarkExpires", x) /\ OnlyServers /\ UNCHANGED <<copy, calm, faults>>

-----------------------------------------------------------------------------
(* Time. The old primary stops accepting writes while the new one is young.   *)

Older(thing, gone) == IF Closer(thing.ends) = 0 THEN gone ELSE [thing EXCEPT !.ends = Closer(@)]

Tick ==
  /\ TwoPrimaries => \A x \in Servers : server[x].role = "primary" => server[x].young > 1
  /\ server' = [x \in Servers |-> [server[x] EXCEPT !.young = Down(@), !.tag = Older(@, Missing)]]
  /\ copy' = Older(copy, NoCopy) /\ calm' = IF TwoPrimaries THEN calm ELSE Down(calm)
  /\ Step("Tick", "") /\ OnlyServers /\ UNCHANGED faults

Next ==
  \/ \E x \in Servers : \/ Replicate(x) \/ Promote(x, "failover") \/ Promote(x, "switch") \/ Retire(x) \/ Restart(x)
                        \/ TagPin(x) \/ Keep(x) \/ Mark(x) \/ TagRenew(x) \/ MarkExpires(x)
  \/ Load \/ Fill \/ Commit \/ Tick

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

Stale(answer) == answer.value < promised /\ \E x \in Servers : Current(x, answer.listed)

\* P1, with one primary at a time: no hit, follower or copy would give an old value to a call that began now.
Fresh == ~Stale(entry) /\ (flight.pc = "fill" => ~Stale(flight)) /\ (copy # NoCopy => copy.value >= promised)

\* With two at once: from one Second after the last client has switched.
FreshAfterSwitch == calm = 0 => Fresh

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverRevivesTag ==
  ~\E x \in Servers : Accepts(x) /\ entry # Empty /\ entry.listed = server[x].tag.version /\ entry.value < promised
NeverRefills ==
  ~\E x \in Servers : Current(x, entry.listed) /\ entry.listed.identity > 1 /\ server[x].tag.ends = Never
NeverCopiesUnderYoungTag == copy.ends = Never
=============================================================================
