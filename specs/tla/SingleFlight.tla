---------------------------- MODULE SingleFlight ----------------------------
(* Concurrent Gets of one key on two instances, "a" and "b": who shares a     *)
(* flight, who holds the lease, who waits, and how each of them gets out.     *)
(* A writer on a third instance runs each of its calls in one step, since     *)
(* StaleTaskFence covers what can go wrong inside them.                       *)
EXTENDS Redis

CONSTANTS Callers,     \* "a1".."a3" call on a, "b1".."b2" on b; "nested" is a call made by a1's loader
          Writer,      \* "none", "invalidate" or "update"
          MostLeaders  \* how many flights of an instance may load under leases at once; 3 in the code

Nested == "nested"
Outer  == "a1"
Instance(c) == IF c \in {"b1", "b2"} THEN "b" ELSE "a"

VARIABLES origin,
          inVain,    \* part of the entry: the last load stored nothing. An empty entry is then "1N"
          caller,
          flight,    \* named after the caller that started it, which is also its token
          writer,    \* "idle", "marked", "committed" or "done"
          loads,     \* how many times a flight's loader has read the origin
          promised,  \* the newest value that a write which returned stands for
          shown,     \* the newest value that a read has returned
          quiet      \* a call has begun since the last fault, write or failed load

history == <<loads, promised, shown, quiet>>
View == <<redis, inVain, network, faults, origin, caller, flight, writer, history>>
vars == <<View, step>>

Idle == [pc       |-> "idle",  \* "lookup", "flying", "inline"; then "done", "failed", "cancelled", "crashed"
         flight   |-> "",
         promised |-> 0,       \* promised and shown when the call began
         shown    |-> 0,
         value    |-> 0,
         stale    |-> FALSE,   \* the answer was older than the one, or the other
         inverted |-> FALSE]

None == [pc     |-> "none",    \* "acquire", "waiting", "load", "loaded", "fill", "fenced", "release", "queued"
         leased |-> FALSE,     \* it loads under a lease, or means to
         grant  |-> NoGrant,   \* that it holds or waits for
         woken  |-> FALSE,     \* a wake-up is on its way
         elders |-> {},        \* calls that began before it did, and may yet look for a flight
         value  |-> 0]

Init ==
  /\ RedisInit(FALSE) /\ inVain = FALSE
  /\ origin = 0 /\ writer = "idle"
  /\ caller = [c \in Callers |-> Idle] /\ flight = [c \in Callers |-> None]
  /\ loads = 0 /\ promised = 0 /\ shown = 0 /\ quiet = FALSE

-----------------------------------------------------------------------------
(* What the code does by itself between two steps is a function of the        *)
(* process state p: its callers, its flights, and the commands it now sends.  *)

Now == [caller |-> caller, flight |-> flight, send |-> {}]

Members(p, f) == {c \in Callers : p.caller[c].pc = "flying" /\ p.caller[c].flight = f}
Beside(p, f)  == {g \in Callers \ {f} : Instance(g) = Instance(f) /\ p.flight[g].pc # "none"}
Queued(p, f)  == {g \in Beside(p, f) : p.flight[g].pc = "queued"}
Running(p, f) == {g \in Beside(p, f) \ Queued(p, f) : ~p.flight[g].leased}

Unsettled(p, f) ==
  {c \in Callers \ Members(p, f) :
     /\ Instance(c) = Instance(f)
     /\ \/ p.caller[c].pc = "lookup"
        \/ p.caller[c].pc = "flying" /\ p.flight[p.caller[c].flight].pc \in {"acquire", "waiting"}}

Become(p, onWire) ==
  LET values == {shown} \cup {p.caller[c].value : c \in Callers} IN
  /\ caller' = p.caller
  /\ flight' = [f \in Callers |-> [p.flight[f] EXCEPT !.elders = @ \cap Unsettled(p, f)]]
  /\ wire' = onWire \cup p.send
  /\ shown' = CHOOSE v \in values : \A w \in values : v >= w

Answer(s, v) == [Idle EXCEPT !.pc = "done", !.value = v, !.stale = v < s.promised, !.inverted = v < s.shown]
Left(pc)     == [Idle EXCEPT !.pc = pc]
ForEach(p, cs, new(_)) == [p EXCEPT !.caller = [c \in Callers |-> IF c \in cs THEN new(@[c]) ELSE @[c]]]

Send(p, f, c)   == [p EXCEPT !.flight[f].pc = c.script, !.flight[f].woken = FALSE, !.send = @ \cup {c}]
Ask(p, f)       == Send(p, f, [Command("acquire", f) EXCEPT !.mode = "load"])
GiveBack(p, f)  == IF Rule("GiveBack") THEN [p EXCEPT !.send = @ \cup {Unawaited(Command("release", f))}] ELSE p
Board(p, cs, f) == ForEach(p, cs, LAMBDA s : [s EXCEPT !.pc = "flying", !.flight = f])

\* Every call under way is an elder of a flight that begins now.
Start(p, f, pc, leased) == [p EXCEPT !.flight[f] = [None EXCEPT !.pc = pc, !.leased = leased, !.elders = Callers]]

\* The flight is over. If it ran without a lease, the one queued behind it begins.
Land(p, f) ==
  LET q == [p EXCEPT !.flight[f] = None] IN
  IF Queued(q, f) = {} \/ Running(q, f) # {} THEN q
  ELSE Start(q, CHOOSE g \in Queued(q, f) : TRUE, "load", FALSE)

Succeed(p, f, v) == Land(ForEach(p, Members(p, f), LAMBDA s : Answer(s, v)), f)
Fail(p, f)       == Land(ForEach(p, Members(p, f), LAMBDA s : Left("failed")), f)

\* Every exit but a fill gives up the lease. If the flight still has callers, its load
\* ran to the end, and the release says that it was in vain.
Abort(p, f) ==
  LET mode == IF Members(p, f) # {} /\ Rule("InVain") THEN "in vain" ELSE "" IN
  IF p.flight[f].leased /\ Rule("ReleaseOnExit") THEN Send(p, f, [Command("release", f) EXCEPT !.mode = mode])
  ELSE Fail(p, f)

\* The join rule, for a caller that saw that grant, or none. Any other flight may
\* carry a value from before an invalidation that had returned when the call began.
MayJoin(p, c, seen, f) ==
  /\ Members(p, f) # {}
  /\ \/ c \in p.flight[f].elders
     \/ seen # NoGrant /\ (seen = p.flight[f].grant \/ ~Rule("JoinSameGrant"))
     \/ ~Rule("JoinRule")

\* The callers of f go on without a lease. Such loads take turns: one runs, and
\* one is queued behind it, open to all.
TakeTurn(p, f) ==
  LET running == IF Rule("TakeTurns") THEN Running(p, f) ELSE {}
      ahead == CHOOSE g \in running : TRUE
      q == IF running = {} THEN p
           ELSE IF Queued(p, f) # {} THEN Board(p, Members(p, f), CHOOSE g \in Queued(p, f) : TRUE)
           ELSE Board(p, {c \in Members(p, f) : MayJoin(p, c, NoGrant, ahead)}, ahead)
  IN IF Members(q, f) = {} THEN [q EXCEPT !.flight[f] = None]
     ELSE Start(q, f, IF running = {} THEN "load" ELSE "queued", FALSE)

Loading    == {f \in Callers : flight[f].pc \in {"load", "loaded"}}
Leased(f)  == {g \in Beside(Now, f) : flight[g].leased}
Leaders(f) == Leased(f) \cap Loading

\* Each After gives the set of states that answer a may lead to. Of several flights
\* that a caller may join, the code takes the newest; here it takes any.
AfterLookup(c, a) ==
  LET open == {f \in Leased(c) : MayJoin(Now, c, a.grant, f)} IN
  IF a.code = "value" THEN {[Now EXCEPT !.caller[c] = Answer(@, a.value)]}
  ELSE IF c = Nested /\ Rule("Inline") THEN {[Now EXCEPT !.caller[c].pc = "inline"]}
  ELSE IF a.code \in {"marked", "failed"} THEN {TakeTurn(Board(Now, {c}, c), c)}
  ELSE IF open # {} THEN {Board(Now, {c}, f) : f \in open}
  ELSE {Ask(Start(Board(Now, {c}, c), c, "acquire", TRUE), c)}

AfterAcquire(f, a) ==
  LET p == [Now EXCEPT !.flight[f].grant = a.grant]
      wanted == Members(Now, f) # {}
      \* Flights that hold or wait for the lease that this one has just met.
      twins == {g \in Leased(f) : a.grant # flight[f].grant /\ a.grant = flight[g].grant /\ Members(Now, g) # {}}
      waitedForAnother == flight[f].grant \notin {NoGrant, a.grant}
  IN
  CASE a.code = "granted" -> {IF ~wanted THEN Abort(p, f)
                              ELSE IF Cardinality(Leaders(f)) >= MostLeaders /\ Rule("MostLeaders")
                                THEN TakeTurn(GiveBack(Now, f), f)
                              ELSE [p EXCEPT !.flight[f].pc = "load", !.flight[f].woken = FALSE]}
    [] a.code = "value"   -> {Succeed(Now, f, a.value)}
    [] a.code \in {"busy", "busy in vain"} ->
         IF ~Rule("WaitWhenBusy") THEN {[p EXCEPT !.flight[f].pc = "load"]}
         ELSE IF a.code = "busy in vain" /\ waitedForAnother THEN {TakeTurn(Now, f)}
         ELSE IF twins # {} THEN {Land(Board(Now, Members(Now, f), g), f) : g \in twins}
         ELSE {IF wanted THEN [p EXCEPT !.flight[f].pc = "waiting"] ELSE Land(p, f)}
    [] a.code = "marked"  -> {TakeTurn(Now, f)}
    [] a.code = "failed"  -> {TakeTurn(GiveBack(Now, f), f)}   \* it may have executed

AfterFill(f, a) ==
  CASE a.code = "done"   -> Succeed(Now, f, flight[f].value)
    [] a.code = "failed" -> Succeed(GiveBack(Now, f), f, flight[f].value)
    \* A late copy of its acquire may have left a lease.
    [] a.code = "fenced" -> [Send(Now, f, Command("release", f)) EXCEPT !.flight[f].pc = "fenced"]

After(c, a) ==
  CASE c.script = "lookup"  -> AfterLookup(c.by, a)
    [] c.script = "acquire" -> AfterAcquire(c.by, a)
    [] c.script = "fill"    -> {AfterFill(c.by, a)}
    [] c.script = "release" -> {IF flight[c.by].pc = "fenced" THEN Succeed(Now, c.by, flight[c.by].value)
                                ELSE Fail(Now, c.by)}

-----------------------------------------------------------------------------
(* Callers and loaders. *)

Local(p) == Become(p, wire) /\ UNCHANGED <<redis, inVain, replies, origin, writer, promised>>
Calm     == UNCHANGED <<faults, quiet>>
Upset(kind) == Fault(kind) /\ quiet' = FALSE

InLoader(f) == f = Outer /\ Nested \in Callers /\ caller[Nested].pc \in {"lookup", "flying", "inline"}

Begin(c) ==
  LET p == [Now EXCEPT !.caller[c].promised = promised, !.caller[c].shown = shown] IN
  /\ caller[c].pc = "idle"
  /\ c = Nested => flight[Outer].pc = "load"
  /\ Local([p EXCEPT !.caller[c].pc = "lookup", !.send = {Command("lookup", c)}])
  /\ quiet' = \/ quiet
              \/ c # Nested /\ writer \in {"idle", "done"} /\ \A f \in Callers : flight[f].pc # "release"
  /\ Step("Begin", c, "") /\ UNCHANGED <<faults, loads>>

\* A loader that asked for its own key: the inner loader reads the origin and returns.
LoadInline ==
  /\ Nested \in Callers /\ caller[Nested].pc = "inline"
  /\ Local([Now EXCEPT !.caller[Nested] = Answer(@, origin)])
  /\ Step("LoadInline", Nested, "") /\ Calm /\ UNCHANGED loads

ReadOrigin(f) ==
  /\ flight[f].pc = "load" /\ ~InLoader(f)
  /\ Local([Now EXCEPT !.flight[f].pc = "loaded", !.flight[f].value = origin])
  /\ loads' = loads + 1
  /\ Step("ReadOrigin", f, "") /\ Calm

LoaderReturns(f) ==
  LET s == flight[f] IN
  /\ s.pc = "loaded"
  /\ Local(IF s.leased THEN Send(Now, f, [Command("fill", f) EXCEPT !.grant = s.grant, !.value = s.value])
           ELSE Succeed(Now, f, s.value))
  /\ Step("LoaderReturns", f, "") /\ Calm /\ UNCHANGED loads

\* An error, a panic, Goexit or the load timeout. An answer that is not to be stored ends the same way.
LoaderFails(f) ==
  /\ flight[f].pc = "load" /\ ~InLoader(f) /\ Upset("loaderror")
  /\ Local(Abort(Now, f))
  /\ Step("LoaderFails", f, "") /\ UNCHANGED loads

\* A flight belongs to nobody: it goes on while anyone waits, and then abandons
\* its loader. A caller that leaves during the fill takes the value with it.
Cancel(c) ==
  LET f == caller[c].flight
      s == flight[f]
      leaving == IF c = f /\ ~Rule("FlightOutlivesStarter") THEN Members(Now, f) ELSE {c}
      p == ForEach(Now, leaving,
                   LAMBDA me : IF s.pc \in {"fill", "fenced"} THEN Answer(me, s.value) ELSE Left("cancelled"))
  IN
  /\ c # Nested /\ caller[c].pc = "flying" /\ ~InLoader(f) /\ Upset("cancel")
  /\ Local(CASE Members(p, f) = {} /\ s.pc \in {"waiting", "queued"} -> Land(p, f)
             [] Members(p, f) = {} /\ s.pc \in {"load", "loaded"}    -> Abort(p, f)
             [] OTHER -> p)
  /\ Step("Cancel", c, "") /\ UNCHANGED loads

Wake(f) ==
  /\ flight[f].pc = "waiting" /\ flight[f].woken
  /\ Local(Ask(Now, f))
  /\ Step("Wake", f, "") /\ Calm /\ UNCHANGED loads

LoseWake(f) ==
  /\ flight[f].woken /\ Upset("lostwake")
  /\ Local([Now EXCEPT !.flight[f].woken = FALSE])
  /\ Step("LoseWake", f, "") /\ UNCHANGED loads

Poll(f) ==
  /\ flight[f].pc = "waiting" /\ ~flight[f].woken /\ Rule("Poll")
  /\ Local(Ask(Now, f))
  /\ Step("Poll", f, "") /\ Calm /\ UNCHANGED loads

\* The wait runs out. This counts as a fault, so liveness does not lean on it.
GiveUp(f) ==
  /\ flight[f].pc = "waiting" /\ Upset("giveup")
  /\ Local(TakeTurn(Now, f))
  /\ Step("GiveUp", f, "") /\ UNCHANGED loads

\* The instance dies with all its calls. What it had already sent may still land.
Crash(i) ==
  LET there == {c \in Callers : Instance(c) = i}
      p == ForEach(Now, {c \in there : caller[c].pc \in {"idle", "lookup", "flying", "inline"}},
                   LAMBDA s : Left("crashed"))
  IN
  /\ \E f \in there : flight[f] # None
  /\ Upset("crash")
  /\ Become([p EXCEPT !.flight = [f \in Callers |-> IF f \in there THEN None ELSE @[f]]],
            {IF c.by \in there THEN Unawaited(c) ELSE c :
               c \in {d \in wire : d.by \in there => d.script # "lookup"}})
  /\ replies' = {r \in replies : r.to.by \notin there}
  /\ Step("Crash", i, "") /\ UNCHANGED <<redis, inVain, origin, writer, promised, loads>>

-----------------------------------------------------------------------------
(* Redis, the network and time. *)

\* A script that ends a flagged lease publishes a wake-up.
Publish ==
  flight' = [f \in Callers |->
               IF entry.waited /\ ~entry'.waited /\ flight[f].pc \in {"acquire", "waiting"}
               THEN [flight[f] EXCEPT !.woken = TRUE] ELSE flight[f]]

\* What acquire.lua and release.lua add to Redis.tla. A release in vain of a lease that was
\* waited for leaves a flag. The next lease inherits it, tells whoever finds it busy, and
\* passes it on if its load is in vain too.
MeetsInVain(c) == c.script = "acquire" /\ inVain /\ entry.kind = "lease" /\ entry.grant.token # c.by
LeaseEnds      == entry.kind = "lease" /\ entry'.kind # "lease"
MayHaveWaiters == entry.waited \/ (inVain /\ Rule("PassOnInVain"))

Execute(c) ==
  /\ IF MeetsInVain(c) THEN Run(c, "Acquire", [entry EXCEPT !.waited = TRUE], About("busy in vain", entry.grant))
                       ELSE Script(c)
  /\ inVain' = IF LeaseEnds THEN c.mode = "in vain" /\ MayHaveWaiters ELSE inVain
  /\ Publish /\ UNCHANGED <<faults, origin, caller, writer, history>>

Deliver(r) ==
  /\ \E p \in After(r.to, r.answer) : Become(p, wire)
  /\ replies' = replies \ {r}
  /\ Step("Deliver", r.to.by, r.to.script)
  /\ Calm /\ UNCHANGED <<redis, inVain, origin, writer, promised, loads>>

Timeout(c) ==
  /\ Upset("timeout")
  /\ \E p \in After(c, Failed) : Become(p, IF c.script = "lookup" THEN wire \ {c} ELSE WireWithout(c))
  /\ replies' = RepliesWithout(c)
  /\ Step("Timeout", c.by, c.script)
  /\ UNCHANGED <<redis, inVain, origin, writer, promised, loads>>

Resend(c) ==
  /\ c.script # "lookup" /\ Upset("resend") /\ Retransmit(c)
  /\ UNCHANGED <<redis, inVain, origin, caller, flight, writer, loads, promised, shown>>

Untouched == UNCHANGED <<issued, replies, origin, caller, flight, writer, loads, promised, shown>>
Holder    == entry.grant.token
Renewal   == Unawaited([Command("renew", Holder) EXCEPT !.grant = entry.grant])
Tended    == flight[Holder].pc \in {"acquire", "fenced", "release"} \/ flight[Holder].grant = entry.grant

\* A slow loader has used up part of its lease. This is no fault, and may go on for ever.
RenewalDue ==
  /\ "slow" \in Faults /\ entry.kind = "lease" /\ ~entry.old
  /\ Tended /\ flight[Holder].pc \in {"load", "loaded"}
  /\ entry' = [entry EXCEPT !.old = TRUE]
  /\ wire' = IF Rule("Renew") THEN wire \cup {Renewal} ELSE wire
  /\ Step("RenewalDue", Holder, "") /\ Calm /\ Untouched /\ UNCHANGED inVain

\* A lease that nobody renews runs out, and wakes nobody.
LeaseExpires ==
  /\ entry.kind = "lease" /\ Rule("LeaseExpires")
  /\ ~Tended \/ (entry.old /\ Renewal \notin wire)
  /\ entry' = Empty /\ inVain' = FALSE
  /\ Step("LeaseExpires", Holder, "") /\ Calm /\ Untouched /\ UNCHANGED wire

\* Eviction, the end of a TTL, or a renewal that came too late.
Evict ==
  /\ entry.kind \in {"lease", "value"} \/ inVain
  /\ Upset("evict")
  /\ entry' = Empty /\ inVain' = FALSE
  /\ Step("Evict", "", "") /\ Untouched /\ UNCHANGED wire

-----------------------------------------------------------------------------
(* The writer. *)

Whole(script) == Unawaited(Command(script, "writer"))

Write ==
  /\ \/ /\ writer = "idle" /\ Writer = "update" /\ writer' = "marked"
        /\ Mark(Whole("mark")) /\ inVain' = FALSE /\ Publish /\ UNCHANGED <<origin, promised>>
     \/ /\ writer = (IF Writer = "update" THEN "marked" ELSE "idle") /\ Writer # "none"
        /\ writer' = "committed" /\ origin' = origin + 1
        /\ Step("Commit", "writer", "") /\ UNCHANGED <<redis, inVain, network, flight, promised>>
     \/ /\ writer = "committed" /\ writer' = "done" /\ promised' = origin
        /\ IF Writer = "update" THEN Unmark(Whole("unmark")) ELSE Invalidate(Whole("invalidate"))
        /\ inVain' = FALSE /\ Publish /\ UNCHANGED origin
  /\ quiet' = FALSE
  /\ UNCHANGED <<faults, caller, loads, shown>>

-----------------------------------------------------------------------------

\* What a caller, its flight and their commands do when nothing goes wrong.
Progress(f) ==
  \/ ReadOrigin(f) \/ LoaderReturns(f) \/ Wake(f) \/ Poll(f)
  \/ \E c \in wire : c.by = f /\ c.awaited /\ Execute(c)
  \/ \E r \in replies : r.to.by = f /\ Deliver(r)

Next ==
  \/ \E c \in Callers :
       \/ Begin(c) \/ Progress(c) \/ LoaderFails(c) \/ Cancel(c) \/ LoseWake(c) \/ GiveUp(c)
       \/ \E command \in Pending(c) : Timeout(command) \/ Resend(command)
  \/ \E c \in wire : ~c.awaited /\ Execute(c)
  \/ LoadInline \/ RenewalDue \/ LeaseExpires \/ Evict \/ Write \/ Crash("a") \/ Crash("b")

Spec == Init /\ [][Next]_vars

\* Loaders end, Redis answers, and time passes. Nobody has to call or to write.
FairSpec ==
  /\ Spec /\ \A c \in Callers : WF_vars(Progress(c))
  /\ WF_vars(LoadInline) /\ WF_vars(LeaseExpires)

-----------------------------------------------------------------------------
(* The promise. *)

\* P1 and P2, as in StaleTaskFence.
Fresh        == \A c \in Callers : ~caller[c].stale
Linearizable == Writer = "update" => Fresh /\ \A c \in Callers : ~caller[c].inverted

\* P3: with no fault and no write, all callers on all instances share one load.
OneLoad == faults = 0 /\ writer = "idle" => loads <= 1

\* P3: whatever goes wrong, a grant is good for one load.
OneLoadPerGrant ==
  /\ \A f, g \in Loading : flight[f].leased /\ flight[g].leased /\ f # g => flight[f].grant # flight[g].grant
  /\ faults = 0 /\ Writer # "update" => loads <= Cardinality(issued)

\* P3, P5: an instance runs one load without a lease at a time.
UnleasedLoadsCoalesce == \A f \in Loading : ~flight[f].leased => Running(Now, f) = {}

\* P5: however often a key is written, its loads take few of an instance's slots.
FewLeaders == \A f \in Loading : flight[f].leased => Cardinality(Leaders(f)) < MostLeaders

AwaitedBy(c) ==
  LET s == flight[caller[c].flight] IN
  IF caller[c].pc = "flying" /\ s.pc \in {"acquire", "waiting"} THEN s.grant ELSE NoGrant

\* P5: where leases end only with their loads, a caller that has waited for one waits for no other.
WaitsOnce ==
  [][\A c \in Callers : AwaitedBy(c) # NoGrant => AwaitedBy(c)' \in {AwaitedBy(c), NoGrant}]_<<caller, flight>>

\* Why that holds for any number of loads: however late a waiter asks, it finds a value or the flag.
WaitersAreTold == \A c \in Callers : AwaitedBy(c) \notin {NoGrant, entry.grant} => inVain \/ entry.kind = "value"

\* Nobody waits for a lease that only its own return would free.
NoSelfWait ==
  /\ \A f \in Callers : flight[f].pc = "waiting" => flight[f].grant.token # f
  /\ InLoader(Outer) => caller[Nested].flight # Outer

\* A caller is cancelled by its own context only.
OnlyOwnCancel ==
  [][\A c \in Callers : caller'[c].pc = "cancelled" /\ caller[c].pc # "cancelled" => step'[2] = c]_caller

\* The lease's flight loads or fills under it, is about to hear that it has it, or has sent its release.
LookedAfter ==
  \/ flight[Holder].pc \in {"load", "loaded", "fill"} /\ flight[Holder].grant = entry.grant
  \/ \E r \in replies : r.to.by = Holder /\ r.answer = About("granted", entry.grant)
  \/ \E c \in wire : c.by = Holder /\ (c.script = "release" \/ (c.script = "acquire" /\ c.awaited))
LeftBehind == entry.kind = "lease" /\ ~LookedAfter

\* P7: a lease is left to run out only if its instance dies, or if a late copy of an acquire makes it.
NoLeaseLeftBehind ==
  [][~LeftBehind /\ LeftBehind' => step' \in {<<"Crash", Instance(Holder'), "">>, <<"Acquire", Holder', "late">>}]_View

\* P5.
EveryCallerReturns ==
  <>[](\A c \in Callers : caller[c].pc \notin {"lookup", "flying", "inline"})

\* P7: what a dead instance held runs out.
EveryLeaseEnds == <>[](entry.kind # "lease")

\* If the last fault or write is followed by a call, the key ends up cached.
QuietKeyIsCached == <>[](quiet => entry.kind = "value")

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverShares       == \A f \in Callers : Cardinality(Members(Now, f)) < 2
NeverTwoLeaders   == ~\E f, g \in Loading : f # g /\ Instance(f) = Instance(g) /\ flight[f].leased /\ flight[g].leased
NeverQueues       == \A f \in Callers : flight[f].pc = "queued" => Cardinality(Members(Now, f)) < 2
NeverWakes        == \A f \in Callers : ~(flight[f].pc = "waiting" /\ flight[f].woken)
NeverTakesOver    == ~(caller[Outer].pc = "crashed" /\ loads = 2 /\ entry.kind = "value")
NeverOutlivesStarter ==
  ~\E f \in Callers : caller[f].pc = "cancelled" /\ flight[f].pc = "fill" /\ Members(Now, f) # {}
NeverStopsWaiting == \A f \in Loading : flight[f].leased
NeverLoadsInline  == ~(caller[Nested].pc = "done" /\ entry.kind = "value")
=============================================================================
