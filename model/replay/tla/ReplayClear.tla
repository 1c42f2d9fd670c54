----------------------------- MODULE ReplayClear -----------------------------
(* The spec scans nodes in any order. The code makes passes: it reloads its   *)
(* map, and then scans the nodes that have slots left, in the slots' order.   *)
EXTENDS Clear, Edges

VARIABLE pass   \* the nodes that this pass has yet to scan

Plan ==
  LET first == IF 1 \in Left THEN <<Where(1)>> ELSE <<>> IN
  IF 2 \in Left /\ first # <<Where(2)>> THEN Append(first, Where(2)) ELSE first

\* The spec goes through a scan that counts for nothing. The code drops it when its check fails.
Restarted == scan.pc = "before" /\ node[scan.at].identity # scan.identity
Abandon == scan' = NoScan /\ OnlyScan("Abandon") /\ UNCHANGED faults

\* The spec takes up the canary's slot again. The code fails, and its retry is a new Clear.
LostCanary == step'[1] = "Invalidate" /\ scan' = NoScan /\ scan.slots[1] = "done" /\ ~listed'

ReplayNext ==
  IF Restarted THEN Abandon /\ UNCHANGED pass
  ELSE IF scan # NoScan THEN Next /\ pass' = IF LostCanary THEN <<"nobody">> ELSE pass
  ELSE IF Left = {} THEN Finish /\ UNCHANGED pass
  ELSE IF pass = <<>> THEN Reload /\ pass' = Plan'
  ELSE Begin(Head(pass)) /\ pass' = Tail(pass)

ReplaySpec == Init /\ pass = Plan /\ [][ReplayNext]_<<vars, pass>>
ReplayView == <<View, pass>>

Action == step'[1]

Possible ==
  \* The code plants one canary, and its probe keeps it from scanning a dead node.
  /\ Action = "Begin" => node[scan'.at].alive /\ (faults > 0 => place' = place)
  \* Nothing is sent for a page with no keys. After a failure at a slot's target, the code tries there again.
  /\ Action = "Fails" => (scan.pc = "invalidate" => scan.keys \cap Left # {}) /\ \A s \in Slots : todo[s] # scan.at
  \* The code credits a scan with every slot that its node owns throughout, and follows a slot that leaves its target.
  /\ Action = "Account" =>
       \A s \in Left \cap node[scan.at].owns :
         /\ scan.page = 1 /\ scan.pc = "before" => Where(s) = scan.at
         /\ todo[s] = scan.at => node[scan.at].migrating[s] = Nowhere

Changed(s) ==
  \E n \in Nodes : \/ node'[n].migrating[s] # node[n].migrating[s]
                   \/ (s \in node'[n].importing) # (s \in node[n].importing)

Label ==
  CASE Action = "MoveKey" -> Append(step', ToString(CHOOSE k \in Keys : place'[k] # place[k]))
    [] Action \in {"Migrate", "TakeSlot", "GiveUpSlot"} -> Append(step', ToString(CHOOSE s \in Slots : Changed(s)))
    [] OTHER -> step'

State ==
  {"old " \o ToString(k) : k \in old}
  \cup (IF scan = NoScan THEN {} ELSE {"scanning " \o scan.at \o " page " \o ToString(scan.page)})
  \cup (IF Left = {} THEN {"finished"} ELSE {})

Invalidated == IF Action = "Invalidate" THEN {"invalidated " \o ToString(k) : k \in scan.keys \cap Left} ELSE {}

InitialEdge == PrintInitial(ReplayView, <<step[1], ToString(node["a"].seed)>>, State)
Edge == Possible /\ PrintEdge(ReplayView, ReplayView', Label, State' \cup Invalidated)
=============================================================================
