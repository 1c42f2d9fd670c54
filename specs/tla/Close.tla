-------------------------------- MODULE Close --------------------------------
(* SingleFlight, in which one store closes at any moment: that of instance    *)
(* "a", with its reads and flights, or the writer's, with its mark and its    *)
(* backlog. LocalTier has how a store leaves the roster. Backlog has the      *)
(* retries of a store that is open, and here none of them gets through.       *)
EXTENDS SingleFlight

CONSTANT Closer   \* "a" or "writer"

VARIABLES store,    \* "open", "closing", "retrying"; then "closed", or "failed" if Close returned an error
          cutOff    \* a command went unanswered, so a copy of it may land at any time, or never

CloseView == <<View, store, cutOff>>
closeVars == <<CloseView, step>>

CloseInit == Init /\ store = "open" /\ cutOff = FALSE

HungUp  == store \in {"closed", "failed"}
Readers == {c \in Callers : Instance(c) = Closer}
Flying  == {f \in Readers : flight[f] # None}

\* The writer has two more states here: "owed", with its key in the backlog, and "refused".
Writing == Closer = "writer" /\ Writer = "update" /\ writer \in {"marked", "committed"}
Owed    == Closer = "writer" /\ writer = "owed"

-----------------------------------------------------------------------------
(* Close goes on by itself as soon as what it waits for has ended. *)

Waits ==
  \/ Flying # {} /\ Rule("WaitForFlights")
  \/ Writing /\ Rule("WaitForWrites")
  \/ \E c \in Readers : caller[c].pc = "lookup"

Outcome == IF Owed /\ Rule("ReportBacklog") THEN "failed" ELSE "closed"

\* Ends each step, with the state that the step itself leaves the store in.
Then(state) ==
  /\ store' = IF state # "closing" \/ Waits' THEN state
              ELSE IF Owed' /\ Rule("LastTry") THEN "retrying"
              ELSE Outcome'
  /\ cutOff' = (cutOff \/ step'[1] \in {"Timeout", "Resend", "WriteFails"})

-----------------------------------------------------------------------------
(* Reads and flights. *)

\* Each caller leaves its flight as if it had cancelled. So a flight that sleeps ends, and one
\* that loads releases its lease. One that waits for Redis goes on, and then finds its callers gone.
Dismissed ==
  LET leaving == {c \in Readers : caller[c].pc = "flying"}
      Leave(me) == LET s == flight[me.flight] IN
                   IF s.pc \in {"fill", "fenced"} THEN Answer(me, s.value) ELSE Left("failed")
      releasing == {f \in Readers : \/ f \in Loading /\ flight[f].leased /\ Rule("ReleaseOnClose")
                                    \/ flight[f].pc = "acquire" /\ ~Rule("AwaitAcquire")}
      Stopped(f) == IF f \in releasing THEN [flight[f] EXCEPT !.pc = "release", !.woken = FALSE]
                    ELSE IF f \in Loading \/ flight[f].pc \in {"waiting", "queued"} THEN None
                    ELSE flight[f]
  IN [caller |-> ForEach(Now, leaving, Leave).caller,
      flight |-> [f \in Callers |-> IF f \in Readers THEN Stopped(f) ELSE flight[f]],
      send   |-> {Command("release", f) : f \in releasing}]

Overtaken(c) == c.by \in Readers /\ c.script = "acquire" /\ ~Rule("AwaitAcquire")

Close ==
  /\ store = "open"
  /\ Become(IF Rule("CancelLoads") THEN Dismissed ELSE Now, {IF Overtaken(c) THEN Unawaited(c) ELSE c : c \in wire})
  /\ replies' = {r \in replies : ~Overtaken(r.to)}
  /\ Step("Close", Closer, "") /\ Calm /\ UNCHANGED <<redis, inVain, origin, writer, promised, loads>>
  /\ Then("closing")

Refusing(c) == store # "open" /\ c \in Readers
Refused(c)  == [Now EXCEPT !.caller[c] = Left("failed")]

RefuseRead(c) ==
  /\ Refusing(c) /\ caller[c].pc = "idle" /\ Local(Refused(c))
  /\ Step("Begin", c, "") /\ Calm /\ UNCHANGED loads

\* A read that began before Close still returns a hit. After a miss it leaves its new flight at once.
\* That flight is admitted, and asks for the lease, only while Close is waiting for another.
AfterLateLookup(c, a) ==
  IF a.code = "value" THEN [Now EXCEPT !.caller[c] = Answer(@, a.value)]
  ELSE IF a.code \in {"marked", "failed"} \/ Flying = {} THEN Refused(c)
  ELSE Ask(Start(Refused(c), c, "acquire", TRUE), c)

LateLookupEnds(c, a, action) ==
  /\ c.script = "lookup" /\ Refusing(c.by)
  /\ Become(AfterLateLookup(c.by, a), wire \ {c}) /\ replies' = RepliesWithout(c)
  /\ Step(action, c.by, "lookup") /\ UNCHANGED <<redis, inVain, origin, writer, promised, loads>>

DeliverLate(r) == Calm /\ LateLookupEnds(r.to, r.answer, "Deliver")
TimeoutLate(c) == Upset("timeout") /\ LateLookupEnds(c, Failed, "Timeout")

-----------------------------------------------------------------------------
(* Writes and the backlog. *)

WriterClosing == Closer = "writer" /\ store # "open"
OnlyWriter    == UNCHANGED <<redis, inVain, network, origin, caller, flight, loads, promised, shown>>

\* Update does not run its write. Invalidate returns ErrClosed, and so promises nothing.
RefuseWrite ==
  /\ WriterClosing /\ writer = IF Writer = "update" THEN "idle" ELSE "committed"
  /\ writer' = "refused"
  /\ Step("RefuseWrite", "writer", Writer) /\ Calm /\ OnlyWriter

\* The unmark or the invalidation does not reach Redis, and goes to the backlog.
WriteFails ==
  /\ Closer = "writer" /\ writer = "committed" /\ (store = "open" \/ Writer = "update")
  /\ IF HungUp THEN Calm ELSE Upset("timeout")
  /\ writer' = "owed"
  /\ Step("WriteFails", "writer", Writer) /\ OnlyWriter

\* It invalidates. A mark that was not removed stays until it runs out.
LastTry ==
  /\ store = "retrying" /\ writer' = "done" /\ promised' = origin
  /\ Invalidate(Unawaited(Command("invalidate", "backlog"))) /\ inVain' = FALSE /\ Publish
  /\ Calm /\ UNCHANGED <<origin, caller, loads, shown>>
  /\ Then("closed")

LastTryFails ==
  /\ store = "retrying" /\ Upset("timeout")
  /\ Step("LastTryFails", "backlog", "") /\ OnlyWriter /\ UNCHANGED writer
  /\ Then(Outcome)

\* A write has had its time to finish.
StopWaiting ==
  /\ store = "closing" /\ Writing /\ Rule("BoundedWait")
  /\ Step("StopWaiting", "writer", "") /\ Calm /\ OnlyWriter /\ UNCHANGED writer
  /\ Then("failed")

-----------------------------------------------------------------------------

\* Follows a step of SingleFlight, and rules out those that the steps above replace.
AsBefore ==
  /\ Refusing(step'[2]) => step'[1] # "Begin" /\ step'[3] # "lookup"
  /\ WriterClosing /\ step'[2] = "writer" =>
       /\ step'[1] \in {"Mark", "Invalidate"} => ~Rule("RefuseWrites")
       /\ step'[1] = "Unmark" => ~HungUp

CloseNext ==
  \/ Close \/ LastTry \/ LastTryFails \/ StopWaiting
  \/ /\ \/ Next /\ AsBefore
        \/ \E c \in Readers : RefuseRead(c) \/ \E command \in Pending(c) : TimeoutLate(command)
        \/ \E r \in replies : DeliverLate(r)
        \/ RefuseWrite \/ WriteFails
     /\ Then(store)

CloseSpec == CloseInit /\ [][CloseNext]_closeVars

Answered(f) ==
  \/ \E c \in wire : c.by = f /\ c.awaited /\ Execute(c)
  \/ \E r \in replies : r.to.by = f /\ ((Deliver(r) /\ AsBefore) \/ DeliverLate(r))

\* Redis answers, and time passes. No loader has to end, and no write.
FairCloseSpec ==
  /\ CloseSpec /\ \A f \in Callers : WF_closeVars(Answered(f) /\ Then(store))
  /\ WF_closeVars(LastTry \/ StopWaiting)

-----------------------------------------------------------------------------
(* The promise, P7. *)

\* From the call of Close on, the store has no flight that loads or sleeps.
LoadsAreCancelled == store # "open" => \A f \in Flying : f \notin Loading /\ flight[f].pc \notin {"waiting", "queued"}

\* If Redis has answered every command, a store that has closed holds no lease,
LeasesAreReleased == HungUp /\ ~cutOff /\ entry.kind = "lease" => Holder \notin Readers

\* and no mark, unless Close has returned an error.
MarksAreRemoved == store = "closed" /\ ~cutOff /\ Closer = "writer" => entry.marks = {}

\* When Close returns nil, what an invalidation failed to remove is gone.
BacklogIsSettled == store = "closed" /\ writer \in {"owed", "done"} /\ entry.kind = "value" => entry.value = origin

\* Close returns an error only if its last try failed too, or a write did not finish.
FailsOnlyIfItMust == [][store' = "failed" => step'[1] \in {"LastTryFails", "StopWaiting"}]_store

CloseReturns == (store # "open") ~> HungUp
=============================================================================
