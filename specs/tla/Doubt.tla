------------------------------- MODULE Doubt -------------------------------
(* Writes of one key that fail or crash, and whose commit lands afterwards.   *)
(* All that is assumed of such a commit is that it lands within MarkTTL.      *)
(* StaleTaskFence assumes that it lands under a mark; this spec shows why.    *)
(* Deadlines are countdowns, in ticks.                                        *)
EXTENDS Rules

CONSTANTS Writers,   \* Updates on one store
          Interval   \* between renewals, in ticks

MarkTTL  == 3 * Interval
MarkLife == MarkTTL + (IF Rule("SpareIntervals") THEN 2 ELSE 1) * Interval

VARIABLES marks,     \* by token: what is left of its mark
          cached,    \* "nothing", a "current" value, or a "stale" one
          writer,
          backlog,   \* what the store still owes for the key
          attempt,   \* a retry, a Clear or another write of the store, under way
          step

View == <<marks, cached, writer, backlog, attempt, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
Down(ticks) == Max(ticks, 1) - 1

Anonymous == "anonymous"
Tokens == Writers \cup {Anonymous}
Marked == \E t \in Tokens : marks[t] > 0

Idle == [pc      |-> "idle",
         due     |-> 0,       \* until its next renewal
         missing |-> FALSE,   \* its last renewal is lost or under way
         doubt   |-> 0,       \* its commit may land for this long
         until   |-> 0]       \* what is left of MarkTTL since it failed
Settled   == [owes |-> "nothing", until |-> 0]   \* or "key", or "cache" after an overflow
NoAttempt == [kind |-> "none", life |-> 0, landed |-> FALSE, settles |-> FALSE]

Init ==
  /\ marks = [t \in Tokens |-> 0] /\ cached = "nothing" /\ writer = [w \in Writers |-> Idle]
  /\ backlog = Settled /\ attempt = NoAttempt /\ faults = 0 /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* Redis, and the readers of other stores. *)

\* Failed writes share a token, so a mark with less time left must not cut another's short.
Place(ms, token, life) ==
  /\ marks' = [ms EXCEPT ![token] = IF Rule("KeepLaterDeadline") THEN Max(@, life) ELSE life]
  /\ cached' = "nothing"

Fill ==
  /\ ~Marked /\ cached = "nothing" /\ cached' = "current"
  /\ Step("Fill", "") /\ UNCHANGED <<marks, writer, backlog, attempt, faults>>

\* Redis loses the marks of running writes, by eviction or by a long outage. A failed
\* write can make up for that. Nothing makes up for the loss of the mark that it leaves.
LoseMarks ==
  /\ Marked /\ Fault("evict")
  /\ marks' = [t \in Tokens |-> IF t = Anonymous /\ Assumed("LastMarkIsKept") THEN marks[t] ELSE 0]
  /\ Step("LoseMarks", "") /\ UNCHANGED <<cached, writer, backlog, attempt>>

-----------------------------------------------------------------------------
(* Writers. *)

Becomes(w, new) == writer' = [writer EXCEPT ![w] = new]
Writing(w) == writer[w].pc = "writing"

Mark(w) ==
  /\ writer[w].pc = "idle" \/ (Writing(w) /\ writer[w].due = 0)
  /\ Place(marks, w, MarkLife) /\ Becomes(w, [Idle EXCEPT !.pc = "writing", !.due = Interval])
  /\ Step("Mark", w) /\ UNCHANGED <<backlog, attempt, faults>>

\* If the renewal lands after all, it can only lengthen the mark.
MissRenewal(w) ==
  /\ Writing(w) /\ writer[w].due = 0 /\ (Assumed("RenewalsArrive") => ~writer[w].missing)
  /\ Becomes(w, [writer[w] EXCEPT !.due = Interval, !.missing = TRUE])
  /\ Step("MissRenewal", w) /\ UNCHANGED <<marks, cached, backlog, attempt, faults>>

InDoubt(pc) == [Idle EXCEPT !.pc = pc, !.doubt = IF Assumed("CommitWithinMarkTTL") THEN MarkTTL ELSE MarkTTL + 1]

Crash(w) ==
  /\ Writing(w) /\ Fault("crash") /\ Becomes(w, InDoubt("crashed"))
  /\ Step("Crash", w) /\ UNCHANGED <<marks, cached, backlog, attempt>>

WriteFails(w) ==
  /\ Writing(w) /\ Becomes(w, [InDoubt("failed") EXCEPT !.until = MarkTTL])
  /\ Step("WriteFails", w) /\ UNCHANGED <<marks, cached, backlog, attempt, faults>>

\* The anonymous mark takes the place of the writer's own.
LeaveMark(w) == Place([marks EXCEPT ![w] = 0], Anonymous, IF Rule("WholeMarkTTL") THEN MarkTTL ELSE MarkTTL - 1)
Returns(w)   == Becomes(w, [writer[w] EXCEPT !.pc = "returned", !.until = 0])

MarkInDoubt(w) ==
  /\ writer[w].pc = "failed" /\ LeaveMark(w) /\ Returns(w)
  /\ Step("MarkInDoubt", w) /\ UNCHANGED <<backlog, attempt, faults>>

\* Backlog shows why an attempt that is under way cannot settle a new failure.
Owe(until) ==
  /\ backlog' = [owes  |-> IF backlog.owes = "cache" THEN "cache" ELSE "key",
                 until |-> IF Rule("BacklogKeepsDeadline") THEN Max(backlog.until, until) ELSE until]
  /\ attempt' = [attempt EXCEPT !.settles = FALSE]

\* The command fails, whether or not it ran.
Postpone(w) ==
  /\ writer[w].pc = "failed" /\ Fault("timeout")
  /\ LeaveMark(w) \/ UNCHANGED <<marks, cached>>
  /\ Returns(w) /\ Owe(writer[w].until) /\ Step("Postpone", w)

\* A plain Invalidate of the key fails too.
PostponeAnother ==
  /\ backlog # Settled /\ Fault("timeout") /\ Owe(0)
  /\ Step("PostponeAnother", "") /\ UNCHANGED <<marks, cached, writer>>

Commit(w) ==
  /\ writer[w].doubt > 0 /\ Becomes(w, [writer[w] EXCEPT !.doubt = 0])
  /\ cached' = IF cached = "nothing" THEN cached ELSE "stale"
  /\ Step("Commit", w) /\ UNCHANGED <<marks, backlog, attempt, faults>>

-----------------------------------------------------------------------------
(* The backlog. What an attempt settles is decided when it is sent. *)

Overflow ==
  /\ backlog.owes = "key" /\ Fault("overflow")
  /\ backlog' = [owes |-> "cache", until |-> IF Rule("OverflowKeepsDeadline") THEN backlog.until ELSE 0]
  /\ attempt' = [attempt EXCEPT !.settles = FALSE]
  /\ Step("Overflow", "") /\ UNCHANGED <<marks, cached, writer>>

Send(action, life, settles) ==
  /\ attempt = NoAttempt /\ backlog # Settled
  /\ attempt' = [kind |-> IF life > 0 THEN "mark" ELSE "invalidate", life |-> life, landed |-> FALSE, settles |-> settles]
  /\ Step(action, "") /\ UNCHANGED <<marks, cached, writer, backlog, faults>>

Retry      == backlog.owes = "key" /\ Send("Retry", IF Rule("RetryTheMark") THEN backlog.until ELSE 0, TRUE)
OtherWrite == backlog.owes = "key" /\ Send("OtherWrite", 0, ~Rule("OutlastOtherWrites"))
Clear      == Send("Clear", 0, backlog.until = 0 \/ ~Rule("OutlastClear"))

AttemptLands ==
  /\ attempt # NoAttempt /\ ~attempt.landed /\ attempt' = [attempt EXCEPT !.landed = TRUE]
  /\ IF attempt.kind = "mark" THEN Place(marks, Anonymous, attempt.life) ELSE cached' = "nothing" /\ UNCHANGED marks
  /\ Step("AttemptLands", attempt.kind) /\ UNCHANGED <<writer, backlog, faults>>

AttemptReturns ==
  /\ attempt.landed /\ attempt' = NoAttempt
  /\ backlog' = IF attempt.settles \/ (backlog.until = 0 /\ ~Rule("JudgeWhenSent")) THEN Settled ELSE backlog
  /\ Step("AttemptReturns", attempt.kind) /\ UNCHANGED <<marks, cached, writer, faults>>

AttemptFails ==
  /\ attempt # NoAttempt /\ attempt' = NoAttempt
  /\ Step("AttemptFails", attempt.kind) /\ UNCHANGED <<marks, cached, writer, backlog, faults>>

Tick ==
  /\ \A w \in Writers : Writing(w) => writer[w].due > 0
  /\ marks' = [t \in Tokens |-> Down(marks[t])]
  /\ writer' = [w \in Writers |-> [writer[w] EXCEPT !.due = Down(@), !.doubt = Down(@), !.until = Down(@)]]
  /\ backlog' = [backlog EXCEPT !.until = Down(@)]
  /\ Step("Tick", "") /\ UNCHANGED <<cached, attempt, faults>>

Next ==
  \/ \E w \in Writers : \/ Mark(w) \/ MissRenewal(w) \/ Crash(w) \/ WriteFails(w)
                        \/ MarkInDoubt(w) \/ Postpone(w) \/ Commit(w)
  \/ Fill \/ LoseMarks \/ PostponeAnother \/ Overflow \/ Tick
  \/ Retry \/ OtherWrite \/ Clear \/ AttemptLands \/ AttemptReturns \/ AttemptFails

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

\* What StaleTaskFence assumes: while Redis keeps its marks, one is there whenever a commit may land.
CommitInTime == \A w \in Writers : Writing(w) \/ writer[w].doubt > 0 => Marked

\* If the writer's own mark was lost, a stale value may be cached. But then its store still owes a change.
StaleIsOwed == cached = "stale" => backlog # Settled \/ \E w \in Writers : writer[w].pc = "failed"

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverUsesLastTick == ~\E w \in Writers : writer[w].pc = "crashed" /\ writer[w].doubt = 1 /\ marks[w] = 1
NeverMarksTheRest == ~(attempt.landed /\ attempt.settles /\ attempt.life \in 1..MarkTTL - 1)
NeverInvalidatesLate == ~(cached = "stale" /\ attempt.kind = "invalidate" /\ attempt.settles)
=============================================================================
