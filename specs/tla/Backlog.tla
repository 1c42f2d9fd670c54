------------------------------ MODULE Backlog ------------------------------
(* One store whose invalidations of a key fail. The calls return errors, so   *)
(* P1 promises nothing; yet this store must not serve what it knows to be     *)
(* stale, and must invalidate it in the end.                                  *)
EXTENDS Rules

CONSTANT Writes

VARIABLES origin,
          entry,     \* the oldest value that a lookup can find
          writer,    \* by write: "idle", "committed" or "returned"
          clock,     \* counts failures
          failed,    \* the clock at the key's last failure, or 0 if it is not in the backlog
          retry,     \* the background's attempt
          step

View == <<origin, entry, writer, clock, failed, retry, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
NoRetry == [pc |-> "idle", sent |-> 0]

Init ==
  /\ origin = 0 /\ entry = 0 /\ writer = [w \in Writes |-> "idle"]
  /\ clock = 0 /\ failed = 0 /\ retry = NoRetry /\ faults = 0 /\ step = <<"Init", "">>

Commit(w) ==
  /\ writer[w] = "idle" /\ writer' = [writer EXCEPT ![w] = "committed"] /\ origin' = origin + 1
  /\ Step("Commit", w) /\ UNCHANGED <<entry, clock, failed, retry, faults>>

Invalidate(w) ==
  /\ writer[w] = "committed" /\ writer' = [writer EXCEPT ![w] = "returned"]
  /\ entry' = origin /\ failed' = 0
  /\ Step("Invalidate", w) /\ UNCHANGED <<origin, clock, retry, faults>>

Postpone(w) ==
  /\ writer[w] = "committed" /\ writer' = [writer EXCEPT ![w] = "returned"] /\ Fault("timeout")
  /\ clock' = clock + 1 /\ failed' = clock + 1
  /\ Step("Postpone", w) /\ UNCHANGED <<origin, entry, retry>>

Retry ==
  /\ \/ retry.pc = "idle" /\ failed > 0 /\ Rule("Retry")
        /\ retry' = [pc |-> "sent", sent |-> clock] /\ UNCHANGED <<entry, failed>>
     \/ retry.pc = "sent" /\ retry' = [retry EXCEPT !.pc = "landed"] /\ entry' = origin /\ UNCHANGED failed
     \* One that was sent before the last failure may have landed before that commit.
     \/ retry.pc = "landed" /\ retry' = NoRetry /\ UNCHANGED entry
        /\ failed' = IF failed <= retry.sent \/ ~Rule("SentAfterFailure") THEN 0 ELSE failed
  /\ Step("Retry", retry.pc) /\ UNCHANGED <<origin, writer, clock, faults>>

RetryFails ==
  /\ retry.pc # "idle" /\ Fault("timeout") /\ retry' = NoRetry
  /\ Step("RetryFails", "") /\ UNCHANGED <<origin, entry, writer, clock, failed>>

Next == Retry \/ RetryFails \/ \E w \in Writes : Commit(w) \/ Invalidate(w) \/ Postpone(w)

Spec == Init /\ [][Next]_vars
FairSpec == Spec /\ WF_vars(Retry)

Settled == \A w \in Writes : writer[w] # "committed"
Read == IF failed > 0 /\ Rule("Bypass") THEN origin ELSE entry

\* Once its writes have returned, with nil or not, the store reads them.
ReadsItsOwnWrites == Settled => Read = origin

\* And in the end so does everyone else.
NothingIsForgotten == <>[](Settled => entry = origin /\ failed = 0)
=============================================================================
