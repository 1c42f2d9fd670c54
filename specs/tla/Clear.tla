------------------------------- MODULE Clear -------------------------------
(* One Clear on a cluster, with its retries, over paged scans, slots that     *)
(* move, and nodes that restart or die. Each slot has one entry, which is     *)
(* named after it. An entry that is invalidated may be filled again at once,  *)
(* so its key stays listed, and only `old` changes.                           *)
EXTENDS Rules

CONSTANTS Slots,   \* {1} or {1, 2}; node "a" starts with slot 1, and node "b" with slot 2
          Blind    \* a client hook prefixes keys, so that scans list none of them

VARIABLES node,
          place,   \* by key: the node that stores it
          old,     \* the entries from before Clear began
          map,     \* by slot: its owner, as the client last heard
          todo,    \* by slot: "owner", the node that it was migrating to, or "done"
          scan,
          listed,  \* a scan has listed the canary
          result,
          swept,   \* a slot that was done has been swept, or taken up, again
          step

cluster == <<node, place>>
sweep == <<todo, scan, listed, result>>
View == <<cluster, old, map, sweep, swept, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>

Nodes == {"a", "b", "c"}   \* c has no slots until it takes over
Nowhere == ""
Canary == 0
Keys == Slots \cup {Canary}
SlotOf(k) == IF k = Canary THEN 1 ELSE k
Home(s) == IF s = 1 THEN "a" ELSE "b"

\* A scan has two pages. Which of them has a key depends on the process's hash seed.
Page(n, k) == IF node[n].seed = (k = 1) THEN 1 ELSE 2

NoScan == [at       |-> Nowhere,
           pc       |-> "idle",    \* then "before", "scan", "after" and "invalidate", for each page
           page     |-> 0,
           identity |-> 0,
           keys     |-> {},        \* of this page
           slots    |-> [s \in Slots |-> "no"]]   \* what will be left to do; "no" if this scan does not count

Init ==
  /\ \E seed \in BOOLEAN :
       node = [n \in Nodes |-> [alive     |-> TRUE,
                                identity  |-> 0,
                                seed      |-> seed,
                                owns      |-> {s \in Slots : Home(s) = n},
                                importing |-> {},
                                migrating |-> [s \in Slots |-> Nowhere]]]
  /\ place = [k \in Keys |-> IF k = Canary THEN Nowhere ELSE Home(k)]
  /\ old = Slots /\ map = [s \in Slots |-> Home(s)] /\ todo = [s \in Slots |-> "owner"]
  /\ scan = NoScan /\ listed = FALSE /\ result = "running" /\ swept = FALSE /\ faults = 0
  /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* The cluster. A migration may stand still at any step, for ever. *)

Cluster(action, who) == result = "running" /\ Step(action, who) /\ UNCHANGED <<old, map, todo, listed, result, swept>>
Owners(s) == {n \in Nodes : s \in node[n].owns}
Moving(s) == \E n \in Nodes : s \in node[n].importing \/ node[n].migrating[s] # Nowhere

\* Nothing in a node's account tells that a slot has been away, or that an import is not the same one.
Migrate(s, from, to) ==
  /\ ~Moving(s) /\ s \in node[from].owns /\ to \notin {from, "c"} /\ node[to].alive /\ Fault("migrate")
  /\ Assumed("NoReturnWithinPage") => ~(scan.at = to /\ scan.pc \in {"scan", "after"} /\ scan.slots[s] # "no")
  /\ Assumed("NoSecondImport") => todo[s] # to /\ scan.slots[s] # to
  /\ node' = [node EXCEPT ![to].importing = @ \cup {s}, ![from].migrating[s] = to]
  /\ Cluster("Migrate", to) /\ UNCHANGED <<place, scan>>

MoveKey(k) ==
  /\ place[k] # Nowhere /\ node[place[k]].migrating[SlotOf(k)] # Nowhere
  /\ place' = [place EXCEPT ![k] = node[@].migrating[SlotOf(k)]]
  /\ Cluster("MoveKey", place'[k]) /\ UNCHANGED <<node, scan, faults>>

\* The target takes the slot first, and the source gives it up afterwards.
TakeSlot(s, n) ==
  /\ s \in node[n].importing /\ \A k \in Keys : SlotOf(k) = s => place[k] \in {n, Nowhere}
  /\ node' = [node EXCEPT ![n].importing = @ \ {s}, ![n].owns = @ \cup {s}]
  /\ Cluster("TakeSlot", n) /\ UNCHANGED <<place, scan, faults>>

GiveUpSlot(s, n) ==
  /\ node[n].migrating[s] \in Owners(s)
  /\ node' = [node EXCEPT ![n].migrating[s] = Nowhere, ![n].owns = @ \ {s}]
  /\ Cluster("GiveUpSlot", n) /\ UNCHANGED <<place, scan, faults>>

\* A pipeline does not outlive its connection, but the next page goes out on a new one.
Disconnect(n) == scan' = IF scan.at = n /\ scan.pc \in {"scan", "after"} THEN NoScan ELSE scan

\* The node keeps its data, but a cursor from before means nothing to it.
Restart(n) ==
  /\ node[n].alive /\ n \in {place[k] : k \in Keys} /\ Fault("restart")
  /\ node' = [node EXCEPT ![n].identity = @ + 1, ![n].seed = ~@]
  /\ Disconnect(n) /\ Cluster("Restart", n) /\ UNCHANGED place

\* The dead node stays listed, with no slots. Its replica does not know of a migration.
TakeOver(n) ==
  /\ n # "c" /\ node[n].owns # {} /\ \A m \in Nodes : node[m].alive
  /\ node[n].importing = {} /\ \A s \in node[n].owns : Moving(s) => ~Assumed("MigrationIsRemembered") /\ Owners(s) = {n}
  /\ Fault("death")
  /\ node' = [node EXCEPT !["c"].owns = node[n].owns,
                          ![n] = [@ EXCEPT !.alive = FALSE, !.owns = {}, !.migrating = [s \in Slots |-> Nowhere]]]
  /\ place' = [k \in Keys |-> IF place[k] = n THEN "c" ELSE place[k]]
  /\ Disconnect(n) /\ Cluster("TakeOver", n)

EvictCanary ==
  /\ place[Canary] # Nowhere /\ Fault("evict") /\ place' = [place EXCEPT ![Canary] = Nowhere]
  /\ Cluster("EvictCanary", "") /\ UNCHANGED <<node, scan>>

-----------------------------------------------------------------------------
(* The sweep. *)

Sweeps(action, who) == result = "running" /\ Step(action, who) /\ UNCHANGED <<node, map>>
OnlyScan(action) == Sweeps(action, scan.at) /\ UNCHANGED <<place, old, todo, listed, result, swept>>

Where(s) == IF todo[s] = "owner" THEN map[s] ELSE todo[s]
Left == {s \in Slots : todo[s] # "done"}

Reload ==
  /\ scan = NoScan /\ result = "running"
  /\ map' = [s \in Slots |-> IF map[s] \in Owners(s) THEN map[s] ELSE CHOOSE n \in Owners(s) : TRUE]
  /\ Step("Reload", "") /\ UNCHANGED <<cluster, old, sweep, swept, faults>>

\* A new key of a migrating slot is redirected to the target.
Redirected(s) ==
  LET n == CHOOSE m \in Owners(s) : TRUE IN IF node[n].migrating[s] = Nowhere THEN n ELSE node[n].migrating[s]

\* Each try plants the canary, until a scan has listed it. A slot's target is scanned only after its source.
Begin(n) ==
  /\ scan = NoScan /\ \E s \in Left : Where(s) = n
  /\ scan' = [NoScan EXCEPT !.at = n, !.pc = "before", !.page = 1, !.identity = node[n].identity,
                            !.slots = [s \in Slots |-> IF s \in Left /\ Where(s) = n THEN "done" ELSE "no"]]
  /\ place' = IF place[Canary] = Nowhere /\ ~listed THEN [place EXCEPT ![Canary] = Redirected(SlotOf(Canary))] ELSE place
  /\ Sweeps("Begin", n) /\ UNCHANGED <<old, todo, listed, result, swept, faults>>

\* What is left of a slot, after one more account from the node.
Judge(s) ==
  LET n == node[scan.at]
      to == n.migrating[s]
      was == scan.slots[s]
  IN
  IF was = "no" \/ (n.identity # scan.identity /\ Rule("OneIdentity")) THEN "no"
  ELSE IF todo[s] # "owner"
    THEN IF (s \in n.owns \cup n.importing \/ ~Rule("TargetHasSlot")) /\ (to = Nowhere \/ ~Rule("TargetKeepsSlot")) THEN was ELSE "no"
  ELSE IF s \notin n.owns /\ Rule("OwnAccount") THEN "no"
  ELSE IF to = Nowhere \/ ~Rule("ScanTarget") THEN was
  ELSE IF was \in {"done", to} THEN to ELSE "no"

\* A pipeline is not atomic, so a page has the node's account on both sides of it.
Account ==
  /\ scan.pc \in {"before", "after"} /\ node[scan.at].alive
  /\ scan' = [scan EXCEPT !.pc = IF @ = "before" THEN "scan" ELSE "invalidate",
                          !.slots = IF (IF scan.pc = "before" THEN Rule("AccountBefore") ELSE Rule("AccountAfter"))
                                    THEN [s \in Slots |-> Judge(s)] ELSE @]
  /\ OnlyScan("Account") /\ UNCHANGED faults

Scan ==
  /\ scan.pc = "scan"
  /\ scan' = [scan EXCEPT !.pc = "after", !.keys = {k \in Keys : ~Blind /\ place[k] = scan.at /\ Page(scan.at, k) = scan.page}]
  /\ OnlyScan("Scan") /\ UNCHANGED faults

\* The canary's slot stays to do until the canary is listed.
Remains(s) ==
  IF scan.slots[s] = "no" THEN (IF todo[s] = scan.at THEN "owner" ELSE todo[s])
  ELSE IF scan.slots[s] = "done" /\ s = SlotOf(Canary) /\ ~listed' /\ Rule("Canary") THEN "owner"
  ELSE scan.slots[s]

\* The script follows redirects, so it finds each key wherever it is by now.
Invalidate ==
  LET keys == {k \in scan.keys \ {Canary} : k \in Left \/ ~Rule("OnlySlotsToDo")}
      last == scan.page = 2 \/ (scan.keys = {} /\ ~Rule("PastEmptyPages"))
  IN
  /\ scan.pc = "invalidate"
  /\ old' = old \ keys /\ swept' = (swept \/ keys \ Left # {})
  /\ listed' = (listed \/ Canary \in scan.keys)
  /\ scan' = IF last THEN NoScan ELSE [scan EXCEPT !.pc = "before", !.page = 2, !.keys = {}]
  /\ todo' = IF last THEN [s \in Slots |-> Remains(s)] ELSE todo
  /\ Sweeps("Invalidate", scan.at) /\ UNCHANGED <<place, result, faults>>

\* The call returns an error, and the backlog goes on with the same sweep.
Fails ==
  /\ scan.pc \in {"before", "invalidate"}
  /\ IF node[scan.at].alive THEN Fault("timeout") ELSE scan.pc = "before" /\ UNCHANGED faults
  /\ scan' = NoScan
  /\ todo' = [s \in Slots |-> IF todo[s] = scan.at \/ ~Rule("KeepProgress") THEN "owner" ELSE todo[s]]
  /\ swept' = (swept \/ \E s \in Slots \ Left : todo'[s] # "done")
  /\ Sweeps("Fails", scan.at) /\ UNCHANGED <<place, old, listed, result>>

Finish ==
  /\ Left = {} /\ (Rule("OnlyNodesWithSlots") \/ \A n \in Nodes : node[n].alive)
  /\ result' = "nil"
  /\ Sweeps("Finish", "") /\ UNCHANGED <<place, old, todo, scan, listed, swept, faults>>

Works == Account \/ Scan \/ Invalidate \/ Fails \/ Finish

Next ==
  \/ Reload \/ Works \/ EvictCanary
  \/ \E k \in Keys : MoveKey(k)
  \/ \E n \in Nodes : \/ Begin(n) \/ Restart(n) \/ TakeOver(n)
                      \/ \E s \in Slots : TakeSlot(s, n) \/ GiveUpSlot(s, n) \/ \E to \in Nodes : Migrate(s, n, to)

Spec == Init /\ [][Next]_vars

\* The sweep goes on, and reloads a stale map between its tries. The cluster need do nothing.
FairSpec == Spec /\ WF_vars(Works) /\ WF_vars(\E n \in Nodes : Begin(n)) /\ SF_map(Reload)

-----------------------------------------------------------------------------
(* The promise. *)

\* P1: when Clear returns nil, no entry from before it began is left on any node.
NothingIsLeft == result = "nil" => old = {}

\* Retries leave alone what has been cached since.
SweptOnce == ~swept

\* Despite a dead node that has no slots, and a migration that never ends.
Finishes == <>(result = "nil")

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverFindsAtTarget == ~(scan.pc = "invalidate" /\ \E k \in scan.keys \cap old : todo[k] = scan.at)
NeverAsksWrongNode == ~(scan.pc = "invalidate" /\ \E s \in Left : Where(s) = scan.at /\ scan.slots[s] = "no")
NeverPlantsAgain   == ~(scan = NoScan /\ ~listed /\ 1 \notin old /\ todo[1] = "owner" /\ place[Canary] = Nowhere)
=============================================================================
