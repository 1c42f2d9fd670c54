------------------------------- MODULE Pages -------------------------------
(* A row, and a page whose loader reads that row through its cache. One write *)
(* names both, by key or by tag, and one member keeps local copies of both.   *)
(* The commands of a round run in any order. An announcement is one step:     *)
(* LocalTier shows that no member serves an older copy once it has returned.  *)
EXTENDS Rules, Sequences

CONSTANTS Named,   \* what the write names: of "row", "page" and "tag". An item that it leaves out lists the tag
          Write,   \* "commit" or "invalidate", as Store's methods
          Tier     \* whether there is a local tier

VARIABLES origin,
          marked,   \* the names that hold the writer's mark
          entry,
          version,  \* of the tag; 0 while it is missing or marked
          births,   \* how many versions the tag has had
          flight, lookup, copy,
          writer,
          step

redis == <<marked, entry, version, births>>
member == <<lookup, copy>>
View == <<origin, redis, flight, member, writer, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>

Items == {"row", "page"}
Tagged(i) == i \notin Named

None == 99
Empty    == [kind |-> "empty", value |-> 0, listed |-> 0]   \* or "lease" or "value"
NoFlight == [pc |-> "idle", value |-> 0, listed |-> 0]
NoLookup == [read    |-> {},      \* of the item and the tag
             found   |-> Empty,
             version |-> 0]

Announces(rule) == IF Tier /\ rule THEN <<"announce">> ELSE <<>>
Marking   == <<"mark">> \o Announces(Rule("AnnounceMarks"))
Unmarking == <<"unmark">> \o Announces(Rule("AnnounceAfter"))
Invalidation == IF Rule("TwoRounds") THEN Marking \o Unmarking ELSE Unmarking

Begins(rounds, names) == [rounds |-> rounds,   \* those that are left
                          names  |-> names,
                          done   |-> {},       \* the names that the first round has dealt with
                          lost   |-> FALSE,    \* a renewal or an unmark of a Commit did not find its mark
                          failed |-> {}]       \* the names that could not be marked

Init ==
  /\ origin = 0 /\ marked = {} /\ version = 1 /\ births = 1
  /\ entry = [i \in Items |-> Empty] /\ flight = [i \in Items |-> NoFlight]
  /\ lookup = [i \in Items |-> NoLookup] /\ copy = [i \in Items |-> None]
  /\ writer = Begins(IF Write = "commit" THEN Marking \o <<"commit">> \o Unmarking ELSE <<"commit">> \o Invalidation, Named)
  /\ faults = 0 /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* What a read that began now could get: a copy, a hit, the answer of the     *)
(* flight whose grant it sees, or a load of its own.                          *)

Current(i, listed) == Tagged(i) => listed # 0 /\ listed = version

Cached(i) ==
  ({copy[i]} \ {None})
    \cup (IF entry[i].kind = "value" /\ Current(i, entry[i].listed) THEN {entry[i].value} ELSE {})
    \cup (IF entry[i].kind = "lease" /\ flight[i].pc = "fill" /\ Current(i, flight[i].listed) THEN {flight[i].value} ELSE {})

Loadable(i) == IF i = "row" THEN {origin} ELSE {origin} \cup Cached("row")
OnOffer == Cached("row") \cup Cached("page")

-----------------------------------------------------------------------------
(* Flights: one at a time for each item, again and again. *)

Flies(i, f, action) == flight' = [flight EXCEPT ![i] = f] /\ Step(action, i) /\ UNCHANGED <<origin, marked, member, writer, faults>>

Acquire(i) ==
  /\ flight[i].pc = "idle" /\ i \notin marked /\ (entry[i].kind = "value" => ~Current(i, entry[i].listed))
  /\ entry' = [entry EXCEPT ![i] = [Empty EXCEPT !.kind = "lease"]]
  /\ Flies(i, [NoFlight EXCEPT !.pc = IF Tagged(i) THEN "pin" ELSE "load"], "Acquire") /\ UNCHANGED <<version, births>>

TagPin(i) ==
  /\ flight[i].pc = "pin" /\ "tag" \notin marked
  /\ IF version = 0 THEN version' = births + 1 /\ births' = births + 1 ELSE UNCHANGED <<version, births>>
  /\ Flies(i, [flight[i] EXCEPT !.pc = "load", !.listed = version'], "TagPin") /\ UNCHANGED entry

Load(i) ==
  /\ flight[i].pc = "load" /\ UNCHANGED <<entry, version, births>>
  /\ \E v \in Loadable(i) : Flies(i, [flight[i] EXCEPT !.pc = "fill", !.value = v], "Load")

Fill(i) ==
  /\ flight[i].pc = "fill" /\ Flies(i, NoFlight, "Fill") /\ UNCHANGED <<version, births>>
  /\ entry' = IF entry[i].kind # "lease" THEN entry
              ELSE [entry EXCEPT ![i] = [kind |-> "value", value |-> flight[i].value, listed |-> flight[i].listed]]

-----------------------------------------------------------------------------
(* The member, with one lookup at a time. It takes the snapshot of a name's   *)
(* counter and then reads the name, so a later announcement voids the lookup. *)

Reads(i) == IF Tagged(i) THEN {i, "tag"} ELSE {i}
Looks(i, l, action) == lookup' = [lookup EXCEPT ![i] = l] /\ Step(action, i) /\ UNCHANGED <<origin, redis, flight, writer, faults>>

Unread(i, name) ==
  /\ Tier /\ copy[i] = None /\ name \in Reads(i) \ lookup[i].read
  /\ \A j \in Items \ {i} : lookup[j] = NoLookup
  /\ UNCHANGED copy

Lookup(i) ==
  /\ Unread(i, i) /\ entry[i].kind = "value"
  /\ Looks(i, [lookup[i] EXCEPT !.read = @ \cup {i}, !.found = entry[i]], "Lookup")

ReadTag(i) ==
  /\ Unread(i, "tag") /\ version # 0
  /\ Looks(i, [lookup[i] EXCEPT !.read = @ \cup {"tag"}, !.version = version], "ReadTag")

Keep(i) ==
  LET l == lookup[i] IN
  /\ l.read = Reads(i) /\ Looks(i, NoLookup, "Keep")
  /\ copy' = IF l.version # l.found.listed THEN copy ELSE [copy EXCEPT ![i] = l.found.value]

-----------------------------------------------------------------------------
(* The writer, and then its store's backlog. *)

Due(round, name) == writer.rounds # <<>> /\ Head(writer.rounds) = round /\ name \in writer.names \ writer.done

\* While a mark was lost, the row may have been cached again, and the page loaded from it after its own unmark.
\* And a page that was invalidated without its row has been loaded from that row again.
\* If a mark fails, the others are taken back, and nothing is announced until the retry.
NextRound(w) ==
  IF w.failed # {} /\ Head(w.rounds) = "mark" THEN [w EXCEPT !.rounds = <<"unmark">>, !.done = {}]
  ELSE IF Len(w.rounds) > 1 THEN [w EXCEPT !.rounds = Tail(@), !.done = {}]
  ELSE IF w.failed # {} THEN Begins(Invalidation, IF Rule("RetryTogether") THEN Named ELSE w.failed)
  ELSE IF w.lost /\ Rule("RepeatIfMarkLost") THEN Begins(Invalidation, Named)
  ELSE Begins(<<>>, {})

Did(w, name, action) ==
  /\ writer' = IF w.done \cup {name} = w.names THEN NextRound(w) ELSE [w EXCEPT !.done = @ \cup {name}]
  /\ Step(action, name) /\ UNCHANGED <<origin, flight>>

Empties(name) == IF name = "tag" THEN version' = 0 /\ UNCHANGED entry
                 ELSE entry' = [entry EXCEPT ![name] = Empty] /\ UNCHANGED version

Mark(name) ==
  /\ Due("mark", name) /\ marked' = marked \cup {name} /\ Empties(name)
  /\ Did(writer, name, "Mark") /\ UNCHANGED <<births, member, faults>>

\* A renewal places a lost mark again, with no announcement. Only the reply to its first copy tells of the loss.
MarkAgain(name) ==
  /\ Write = "commit" /\ Due("commit", name) /\ name \notin marked
  /\ marked' = marked \cup {name} /\ Empties(name)
  /\ writer' = [writer EXCEPT !.lost = @ \/ Assumed("LossIsReported")]
  /\ Step("MarkAgain", name) /\ UNCHANGED <<origin, births, flight, member, faults>>

\* Store.Commit does not commit without its marks, so only an invalidation goes on.
MarkFails(name) ==
  /\ Due("mark", name) /\ origin = 1 /\ Fault("timeout")
  /\ Did([writer EXCEPT !.failed = @ \cup {name}], name, "MarkFails") /\ UNCHANGED <<redis, member>>

Commit ==
  /\ writer.rounds # <<>> /\ Head(writer.rounds) = "commit" /\ origin' = 1 /\ writer' = NextRound(writer)
  /\ Step("Commit", "") /\ UNCHANGED <<redis, flight, member, faults>>

Unmarks(name, action) ==
  /\ Due("unmark", name) /\ marked' = marked \ {name} /\ UNCHANGED <<member, faults>>
  /\ Did([writer EXCEPT !.lost = @ \/ (Write = "commit" /\ name \notin marked)], name, action)

Unmark(i) == i \notin writer.failed /\ Unmarks(i, "Unmark") /\ Empties(i) /\ UNCHANGED births

TagRenew ==
  /\ "tag" \notin writer.failed /\ Unmarks("tag", "TagRenew") /\ UNCHANGED entry
  /\ IF version = 0 /\ "tag" \notin marked THEN UNCHANGED <<version, births>>
     ELSE version' = births + 1 /\ births' = births + 1

UnmarkFails(name) ==
  /\ Due("unmark", name) /\ name \in writer.failed
  /\ Did(writer, name, "UnmarkFails") /\ UNCHANGED <<redis, member, faults>>

Announce(name) ==
  LET heard == name # "tag" \/ Rule("AnnounceTags")
      Voids(i) == name \in lookup[i].read /\ (name = "tag" => Rule("SnapshotFirst"))
  IN
  /\ Due("announce", name) /\ Did(writer, name, "Announce") /\ UNCHANGED <<redis, faults>>
  /\ copy' = [i \in Items |-> IF heard /\ name \in Reads(i) THEN None ELSE copy[i]]
  /\ lookup' = [i \in Items |-> IF heard /\ Voids(i) THEN NoLookup ELSE lookup[i]]

Evict(name) ==
  /\ Fault(IF name \in marked THEN "losemark" ELSE "evict")
  /\ marked' = marked \ {name} /\ Empties(name)
  /\ Step("Evict", name) /\ UNCHANGED <<origin, births, flight, member, writer>>

Next ==
  \/ \E i \in Items : \/ Acquire(i) \/ TagPin(i) \/ Load(i) \/ Fill(i)
                      \/ Lookup(i) \/ ReadTag(i) \/ Keep(i) \/ Unmark(i)
  \/ \E name \in Named : Mark(name) \/ MarkAgain(name) \/ MarkFails(name) \/ UnmarkFails(name) \/ Announce(name)
  \/ \E name \in Named \cup Items : Evict(name)
  \/ Commit \/ TagRenew

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

Settled == writer.rounds = <<>>

Fresh        == Settled => OnOffer \subseteq {origin}   \* P1
Linearizable == OnOffer \subseteq {origin}              \* more than P2 asks

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverCopiesNewPage == copy["page"] # 1
NeverLoadsOldRow   == [][step' = <<"Load", "page">> => flight'["page"].value = origin]_vars
NeverVoidsLookup   == [][step'[1] = "Announce" => lookup' = lookup]_vars
=============================================================================
