----------------------------- MODULE BloomGuard -----------------------------
(* The Bloom filter, and one key that is being created while the filter is    *)
(* built, evicted and built again. Of the bits, only that key's matter.       *)
(* Deadlines are countdowns, in ticks.                                        *)
EXTENDS Rules

CONSTANTS Builders,
          Write,     \* "update", or a commit and then "invalidate" or "clear"
          MarkTTL,   \* in ticks
          Spare      \* two renewal intervals, in ticks

MarkLife == MarkTTL + Spare

VARIABLES exists,    \* in the origin
          filter,
          issued,    \* how many grants Redis has stamped
          builder,
          writer,
          marked,    \* what is left of the writer's mark
          doubt,     \* the commit of a writer that failed or crashed may land for this long
          late,      \* copies of the builders' commands that may still land
          step

View == <<exists, filter, issued, builder, writer, marked, doubt, late, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
Down(ticks) == Max(ticks, 1) - 1

NoGrant  == [token |-> "", stamp |-> 0]
NoFilter == [state |-> "missing", grant |-> NoGrant, has |-> FALSE]   \* or "building", or "ready"
Idle     == [pc |-> "idle", grant |-> NoGrant, wait |-> 0, saw |-> FALSE]

Init ==
  /\ exists = FALSE /\ issued = 0 /\ writer = "idle" /\ marked = 0 /\ doubt = 0 /\ late = {} /\ faults = 0
  /\ filter \in {NoFilter, [NoFilter EXCEPT !.state = "ready"]}
  /\ builder = [b \in Builders |-> Idle]
  /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* Builds. A script runs for its builder, or as a late copy that nobody waits for. *)

Command(script, b) == [script |-> script, by |-> b, grant |-> builder[b].grant, saw |-> builder[b].saw]
Ours(c) == filter.state # "missing" /\ filter.grant = c.grant
Building(c) == Ours(c) /\ filter.state = "building"

Runs(c, awaited, new) ==
  /\ builder' = IF awaited THEN [builder EXCEPT ![c.by] = new] ELSE builder
  /\ UNCHANGED <<exists, writer, marked, doubt>>
Goes(c, pc) == [builder[c.by] EXCEPT !.pc = pc]
Over == [Idle EXCEPT !.pc = "done"]

Wait == IF ~Rule("WaitBeforeScan") THEN 0 ELSE IF Rule("WaitWholeLifetime") THEN MarkLife ELSE MarkTTL

\* As forced by RebuildBloom. An unforced one runs only on a missing filter, which is a case of this.
BloomBegin(c, awaited) ==
  LET again == filter.grant.token = c.by
      grant == IF again THEN filter.grant ELSE [token |-> c.by, stamp |-> IF Rule("Stamp") THEN issued + 1 ELSE 0]
  IN
  /\ c.script = "begin"
  /\ filter' = IF again THEN filter ELSE [state |-> "building", grant |-> grant, has |-> FALSE]
  /\ issued' = IF again THEN issued ELSE issued + 1
  /\ Runs(c, awaited, [Idle EXCEPT !.pc = "scan", !.grant = grant, !.wait = Wait])
  /\ Step("BloomBegin", c.by)

BloomMerge(c, awaited) ==
  /\ c.script = "merge"
  /\ filter' = IF Building(c) THEN [filter EXCEPT !.has = c.saw \/ (@ /\ Rule("MergeKeepsBits"))] ELSE filter
  /\ Runs(c, awaited, IF Building(c) THEN Goes(c, "finish") ELSE Over)
  /\ Step("BloomMerge", c.by) /\ UNCHANGED issued

BloomFinish(c, awaited) ==
  /\ c.script = "finish"
  /\ filter' = IF Ours(c) \/ (filter.state = "building" /\ ~Rule("FinishByGrant"))
               THEN [filter EXCEPT !.state = "ready"] ELSE filter
  /\ Runs(c, awaited, Over)
  /\ Step("BloomFinish", c.by) /\ UNCHANGED issued

BloomDiscard(c, awaited) ==
  /\ c.script = "discard"
  /\ filter' = IF Building(c) THEN NoFilter ELSE filter
  /\ Runs(c, awaited, Over)
  /\ Step("BloomDiscard", c.by) /\ UNCHANGED issued

Script(c, awaited) ==
  BloomBegin(c, awaited) \/ BloomMerge(c, awaited) \/ BloomFinish(c, awaited) \/ BloomDiscard(c, awaited)

NextCommand(b) == Command(IF builder[b].pc = "idle" THEN "begin" ELSE builder[b].pc, b)

Execute(b) == Script(NextCommand(b), TRUE) /\ UNCHANGED <<late, faults>>
Land(c)    == Script(c, FALSE) /\ late' = late \ {c} /\ UNCHANGED faults

Resend(b) ==
  /\ builder[b].pc \in {"idle", "merge", "finish", "discard"} /\ Fault("resend")
  /\ late' = late \cup {NextCommand(b)}
  /\ Step("Resend", b) /\ UNCHANGED <<exists, filter, issued, builder, writer, marked, doubt>>

\* The scan passes the key's row.
Scan(b) ==
  /\ builder[b].pc = "scan" /\ builder[b].wait = 0
  /\ \E saw \in {exists, exists /\ Assumed("ScanIsComplete")} :
       builder' = [builder EXCEPT ![b].pc = "merge", ![b].saw = saw]
  /\ Step("Scan", b) /\ UNCHANGED <<exists, filter, issued, writer, marked, doubt, late, faults>>

BuildFails(b) ==
  /\ builder[b].pc \in {"scan", "merge", "finish"} /\ Fault("builderror")
  /\ builder' = [builder EXCEPT ![b] = [Idle EXCEPT !.pc = "discard", !.grant = builder[b].grant]]
  /\ Step("BuildFails", b) /\ UNCHANGED <<exists, filter, issued, writer, marked, doubt, late>>

\* Eviction, or the end of the filter's TTL or of its build's lease.
Evict ==
  /\ filter # NoFilter /\ Fault("evict")
  /\ filter' = IF Rule("OneString") THEN NoFilter ELSE [filter EXCEPT !.has = FALSE]
  /\ Step("Evict", "") /\ UNCHANGED <<exists, issued, builder, writer, marked, doubt, late>>

-----------------------------------------------------------------------------
(* The writer. *)

BloomAdd(rule) ==
  filter' = IF Rule(rule) /\ (filter.state = "ready" \/ (filter.state = "building" /\ Rule("AddToUnready")))
            THEN [filter EXCEPT !.has = TRUE] ELSE filter

Writes(pc, action) == writer' = pc /\ Step(action, "writer") /\ UNCHANGED <<issued, builder, late>>

\* The mark is placed, or renewed while write runs, and the key is added each time.
Mark ==
  /\ Write = "update" /\ writer \in {"idle", "writing"}
  /\ BloomAdd(IF writer = "idle" THEN "AddBeforeWrite" ELSE "AddAtRenewal")
  /\ marked' = MarkLife /\ Writes("writing", "Mark") /\ UNCHANGED <<exists, doubt, faults>>

Commit ==
  /\ ~exists /\ exists' = TRUE
  /\ \/ writer = (IF Write = "update" THEN "writing" ELSE "idle") /\ Writes("committed", "Commit")
     \/ writer \in {"failed", "gone"} /\ (doubt > 0 \/ ~Assumed("CommitWithinMarkTTL")) /\ Writes(writer, "Commit")
  /\ doubt' = 0 /\ UNCHANGED <<filter, marked, faults>>

\* Unmark, Invalidate, Set and Refresh add the key. Clear names no keys, so it discards the filter.
Finish ==
  /\ writer = "committed"
  /\ IF Write = "clear" THEN filter' = (IF Rule("ClearDiscards") THEN NoFilter ELSE filter)
                        ELSE BloomAdd("AddAfterCommit")
  /\ marked' = 0 /\ Writes("done", "Finish") /\ UNCHANGED <<exists, doubt, faults>>

Crash ==
  /\ writer \in {"writing", "committed"} /\ Fault("crash")
  /\ doubt' = IF exists THEN 0 ELSE MarkTTL
  /\ Writes("gone", "Crash") /\ UNCHANGED <<exists, filter, marked>>

WriteFails ==
  /\ writer = "writing" /\ Fault("writeerror") /\ doubt' = MarkTTL
  /\ Writes("failed", "WriteFails") /\ UNCHANGED <<exists, filter, marked>>

\* The anonymous mark replaces the writer's own. Its add may be lost, so none is counted on.
MarkInDoubt ==
  /\ writer = "failed" /\ marked' = MarkTTL
  /\ Writes("gone", "MarkInDoubt") /\ UNCHANGED <<exists, filter, doubt, faults>>

\* Of two renewals in a row, one arrives on time, so a running write's mark never has less than MarkTTL left.
Tick ==
  /\ writer = "writing" /\ Assumed("RenewalsArrive") => marked > MarkTTL
  /\ marked' = Down(marked) /\ doubt' = Down(doubt)
  /\ builder' = [b \in Builders |-> [builder[b] EXCEPT !.wait = Down(@)]]
  /\ Step("Tick", "") /\ UNCHANGED <<exists, filter, issued, writer, late, faults>>

Next ==
  \/ \E b \in Builders : Execute(b) \/ Resend(b) \/ Scan(b) \/ BuildFails(b)
  \/ \E c \in late : Land(c)
  \/ Evict \/ Mark \/ Commit \/ Finish \/ Crash \/ WriteFails \/ MarkInDoubt \/ Tick

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. A check changes nothing, so it is enough to ask, in every     *)
(* state, what it would answer.                                               *)

BloomCheck ==
  CASE filter.state = "missing"                      -> "lost"
    [] filter.state = "building" /\ Rule("ReadyOnly") -> "building"
    [] OTHER -> IF filter.has THEN "perhaps" ELSE "absent"

\* A Get that finds a mark skips the check.
Rejected == marked = 0 /\ BloomCheck = "absent"

\* P6.
NoFalseAbsence == writer = "done" => ~Rejected

\* P2: under Update, the key is never rejected from its commit on, even if the write fails or crashes.
Linearizable == Write = "update" /\ exists => ~Rejected

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverRejects == ~(Rejected /\ filter.grant # NoGrant)
NeverSavedByAdd == ~\E b \in Builders : builder[b].pc = "finish" /\ exists /\ ~builder[b].saw /\ filter.has
NeverSavedByScan == ~(writer = "gone" /\ exists /\ filter.state = "ready" /\ filter.grant # NoGrant /\ marked = 0)
NeverOvertaken == ~\E b \in Builders : builder[b].pc = "finish" /\ filter.grant \notin {NoGrant, builder[b].grant}
=============================================================================
