------------------------------ MODULE Backlog ------------------------------
(* One store whose invalidations of a key fail. The calls return errors, so   *)
(* P1 promises nothing; yet this store must not serve what it knows to be     *)
(* stale, and must invalidate it in the end. An invalidation has three parts, *)
(* which may go to three primaries and fail apart. Doubt has failed writes.   *)
EXTENDS Rules

CONSTANT Writes

VARIABLES origin,
          entry,     \* the oldest value that a lookup can find
          filter,    \* the newest value that was added; any write may be a creation
          copy,      \* the oldest value that another store's local tier can have
          own,       \* and this store's
          task,      \* the writes, and the background's retry
          owed,      \* the parts that the backlog has for the key
          step

redis == <<entry, filter, copy>>
View == <<origin, redis, own, task, owed, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>

Parts == {"change", "add", "announce"}
Tasks == Writes \cup {"retry"}
Idle == [pc     |-> "idle",
         left   |-> {},      \* the parts that it has yet to send
         landed |-> {},
         newer  |-> FALSE]   \* it was sent after the key's last failure

Init ==
  /\ origin = 0 /\ entry = 0 /\ filter = 0 /\ copy = 0 /\ own = 0
  /\ task = [t \in Tasks |-> Idle] /\ owed = {} /\ faults = 0 /\ step = <<"Init", "">>

Start(t, parts) == task' = [task EXCEPT ![t] = [pc |-> "sending", left |-> parts, landed |-> {}, newer |-> TRUE]]

Commit(w) ==
  /\ task[w].pc = "idle" /\ Start(w, Parts) /\ origin' = origin + 1
  /\ Step("Commit", w) /\ UNCHANGED <<redis, own, owed, faults>>

Retry ==
  /\ task["retry"].pc = "idle" /\ owed # {} /\ Rule("Retry")
  /\ Start("retry", IF Rule("RetryOnlyOwed") THEN owed ELSE Parts)
  /\ Step("Retry", "") /\ UNCHANGED <<origin, redis, own, owed, faults>>

\* A copy is dropped by an announcement, and then made again from the entry.
Land(t, part) ==
  /\ part \in task[t].left
  /\ part = "announce" /\ Rule("ChangeFirst") => "change" \notin task[t].left
  /\ task' = [task EXCEPT ![t].left = @ \ {part}, ![t].landed = @ \cup {part}]
  /\ entry'  = IF part = "change" THEN origin ELSE entry
  /\ filter' = IF part = "add" THEN origin ELSE filter
  /\ copy'   = IF part = "announce" THEN entry ELSE copy
  /\ own'    = IF part = "announce" THEN Max(own, entry) ELSE own
  /\ step' = <<"Land", t, part>> /\ UNCHANGED <<origin, owed, faults>>

\* A task that was sent before the last failure may have landed before that commit.
Rest(t) == IF task[t].newer \/ ~Rule("SentAfterFailure") THEN owed \ task[t].landed ELSE owed
Over(t) == [Idle EXCEPT !.pc = IF t = "retry" THEN "idle" ELSE "returned"]

Succeed(t) ==
  /\ task[t].pc = "sending" /\ task[t].left = {}
  /\ owed' = Rest(t) /\ task' = [task EXCEPT ![t] = Over(t)]
  /\ Step("Succeed", t) /\ UNCHANGED <<origin, redis, own, faults>>

RetryFails ==
  /\ task["retry"].left # {} /\ Fault("timeout")
  /\ owed' = Rest("retry") /\ task' = [task EXCEPT !["retry"] = Idle]
  /\ Step("RetryFails", "") /\ UNCHANGED <<origin, redis, own>>

\* The store drops its own copy. While the change is owed it looks nothing up, and so makes no other.
Postpone(w) ==
  /\ task[w].left # {} /\ Fault("timeout")
  /\ owed' = task[w].left \cup IF Rule("KeepEarlierParts") THEN owed ELSE {}
  /\ task' = [t \in Tasks |-> IF t = w THEN Over(w) ELSE [task[t] EXCEPT !.newer = FALSE]]
  /\ own' = IF ~Rule("ForgetOwn") THEN own ELSE IF "change" \in owed' THEN origin ELSE entry
  /\ Step("Postpone", w) /\ UNCHANGED <<origin, redis>>

Works(t) == Succeed(t) \/ \E part \in Parts : Land(t, part)

Next == Retry \/ RetryFails \/ (\E t \in Tasks : Works(t)) \/ \E w \in Writes : Commit(w) \/ Postpone(w)

Spec == Init /\ [][Next]_vars
FairSpec == Spec /\ WF_vars(Retry \/ Works("retry"))

-----------------------------------------------------------------------------
(* The promise. *)

Returned == \A w \in Writes : task[w].pc # "sending"
Bypasses == "change" \in owed /\ Rule("Bypass")
Guarded  == owed = {} \/ ~Rule("SkipGuard")

\* Once its writes have returned, with nil or not, the store reads them.
ReadsItsOwnWrites == Returned /\ ~Bypasses => entry = origin /\ own = origin /\ (Guarded => filter = origin)

\* And in the end so does everyone else.
NothingIsForgotten == <>[](Returned => entry = origin /\ filter = origin /\ copy = origin /\ owed = {})

\* While only the filter or the roster is out of reach, retries leave the key cached.
RetrySparesTheEntry == [][step'[1] = "Retry" /\ "change" \in task'["retry"].left => "change" \in owed]_task

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverOwesOnlyAdd          == owed # {"add"}
NeverOwesOnlyAnnouncement == owed # {"announce"}
=============================================================================
