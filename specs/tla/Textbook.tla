------------------------------ MODULE Textbook ------------------------------
(* The usual cache-aside recipes, on a perfect network with no crash, to show *)
(* what the rules of the other specs are for. A reader that misses reads the  *)
(* origin and writes the value back with a plain SET.                         *)
EXTENDS Rules, Sequences

CONSTANTS Readers, Writers,
          Recipe,   \* how a writer goes about it: a key of Steps
          Mutex     \* whether readers take a SETNX lock, with a TTL, around the load

Steps == [DeleteThenWrite |-> <<"Delete", "Commit">>,
          WriteThenDelete |-> <<"Commit", "Delete">>,
          DoubleDelete    |-> <<"Delete", "Commit", "Delete">>,   \* however long it sleeps before the last
          WriteThenSet    |-> <<"Commit", "Set">>][Recipe]

VARIABLES origin, cache, lock, reader, writer, step

View == <<origin, cache, lock, reader, writer, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
Nothing == [some |-> FALSE]
Some(v) == [some |-> TRUE, value |-> v]

Init ==
  /\ origin = 0 /\ cache = Nothing /\ lock = "" /\ faults = 0 /\ step = <<"Init", "">>
  /\ reader = [r \in Readers |-> [pc |-> "Get", value |-> 0]]
  /\ writer = [w \in Writers |-> [next |-> 1, value |-> 0]]

Goes(r, pc) == reader' = [reader EXCEPT ![r].pc = pc]

Read(r) ==
  LET pc == reader[r].pc IN
  /\ \/ pc = "Get" /\ UNCHANGED <<cache, lock>>
        /\ Goes(r, IF cache # Nothing THEN "done" ELSE IF Mutex THEN "Lock" ELSE "ReadOrigin")
     \/ pc = "Lock" /\ lock = "" /\ lock' = r /\ Goes(r, "GetAgain") /\ UNCHANGED cache
     \/ pc = "GetAgain" /\ Goes(r, IF cache = Nothing THEN "ReadOrigin" ELSE "Unlock") /\ UNCHANGED <<cache, lock>>
     \/ pc = "ReadOrigin" /\ reader' = [reader EXCEPT ![r] = [pc |-> "WriteBack", value |-> origin]]
        /\ UNCHANGED <<cache, lock>>
     \/ pc = "WriteBack" /\ cache' = Some(reader[r].value) /\ Goes(r, IF Mutex THEN "Unlock" ELSE "done")
        /\ UNCHANGED lock
     \/ pc = "Unlock" /\ lock' = "" /\ Goes(r, "done") /\ UNCHANGED cache   \* a plain DEL
  /\ Step(pc, r) /\ UNCHANGED <<origin, writer, faults>>

Done(w) == writer[w].next > Len(Steps)

Write(w) ==
  LET action == Steps[writer[w].next] IN
  /\ ~Done(w)
  /\ origin' = IF action = "Commit" THEN origin + 1 ELSE origin
  /\ cache' = CASE action = "Delete" -> Nothing [] action = "Set" -> Some(writer[w].value) [] OTHER -> cache
  /\ writer' = [writer EXCEPT ![w] = [next |-> @.next + 1, value |-> IF action = "Commit" THEN origin' ELSE @.value]]
  /\ Step(action, w) /\ UNCHANGED <<lock, reader, faults>>

LockExpires ==
  /\ lock # "" /\ Fault("slow") /\ lock' = ""
  /\ Step("LockExpires", lock) /\ UNCHANGED <<origin, cache, reader, writer>>

Next == LockExpires \/ (\E r \in Readers : Read(r)) \/ \E w \in Writers : Write(w)
Spec == Init /\ [][Next]_vars

\* Far weaker than P1: when every call has returned, the cache is not left wrong until its TTL ends.
NotStaleForGood ==
  (\A w \in Writers : Done(w)) /\ (\A r \in Readers : reader[r].pc = "done") => cache \in {Nothing, Some(origin)}

ReleaseOnlyOwn == [][step'[1] = "Unlock" /\ lock # "" => lock = step'[2]]_lock
=============================================================================
