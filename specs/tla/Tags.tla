-------------------------------- MODULE Tags --------------------------------
(* One key whose value depends on one tag, with writes that name either.      *)
(* Invalidating the tag leaves the entry and its grant in place, so neither   *)
(* the fence nor the join rule is enough. Pages adds the local tier, and      *)
(* TagFailover a second server.                                               *)
EXTENDS Rules

CONSTANTS Callers,   \* each reads once; any of them may share a process
          Source,    \* who names the tag: the "key", or the "loader"
          Writers    \* each writes once, as its name says

Commits     == {"commit-tag", "commit-tag-2", "commit-key"}   \* Store.Commit
KeyWriters  == {"commit-key", "invalidate-key"}               \* the others name the tag
ASSUME Writers \subseteq Commits \cup KeyWriters \cup {"invalidate-tag"}

VARIABLES origin,
          entry, tag,
          births,     \* how many versions the tag has had; stands in for Redis's clock
          late,       \* copies of commands that nobody waits for
          caller, writer,
          promised,   \* the newest value that a write which returned stands for
          step

View == <<origin, entry, tag, births, late, caller, writer, promised, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>

\* What a value lists for the tag is a version, or one of these.
NoVersion == [token |-> "none", stamp |-> 0]
NoList    == [token |-> "no list", stamp |-> 0]      \* the answer must not be cached or shared
EmptyList == [token |-> "empty list", stamp |-> 0]   \* stored before the key gave the tag

\* A stamp alone tells two versions apart, so the token is left out beside it.
NewVersion(token) == IF Rule("Stamp") THEN [token |-> "", stamp |-> births + 1] ELSE [token |-> token, stamp |-> 0]
FirstVersion == [token |-> "", stamp |-> 0]

Missing == [version |-> NoVersion, marks |-> {}]

\* A caller's name is its grant, and the version of the value that it fills.
Empty == [kind |-> "empty", grant |-> "", value |-> 0, listed |-> NoList, marks |-> {}]
Value(v, g, listed) == [Empty EXCEPT !.kind = "value", !.value = v, !.grant = g, !.listed = listed]
Marks(ms) == IF ms = {} THEN Empty ELSE [Empty EXCEPT !.kind = "mark", !.marks = ms]

Idle == [pc       |-> "idle",
         role     |-> "caller",   \* then a "follower" or a "flight"; a "latecomer" and a "waiter" are those that met a lease
         early    |-> Missing,    \* the tag, if it was read before the entry
         found    |-> "",         \* the version of the value that it found, or the grant that it waits for
         leader   |-> "",
         began    |-> 0,          \* `births` when its loader started
         value    |-> 0,
         listed   |-> NoList,
         promised |-> 0,          \* these two when it began
         origin   |-> 0]

Init ==
  /\ origin = 0 /\ births = 0 /\ late = {}
  /\ tag \in {Missing, [Missing EXCEPT !.version = FirstVersion]}
  /\ entry \in {Empty, Value(0, "warm", FirstVersion)} \cup IF Source = "key" THEN {Value(0, "warm", EmptyList)} ELSE {}
  /\ caller = [c \in Callers |-> Idle]
  /\ writer = [w \in Writers |-> [pc |-> "idle", value |-> 0]]
  /\ promised = 0 /\ faults = 0 /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* What the scripts do to the tag. *)

Born(token) == tag' = [Missing EXCEPT !.version = NewVersion(token)] /\ births' = births + 1
Stays == UNCHANGED <<tag, births>>

Pins(by) == IF tag = Missing \/ (tag.marks # {} /\ ~Rule("PinHonoursMarks")) THEN Born(by) ELSE Stays
Pinned   == IF tag'.marks = {} THEN tag'.version ELSE NoList

\* If the writer's mark was lost, a version from before the commit may be there instead.
Renews(by) ==
  LET others == IF Rule("RenewKeepsMarks") THEN tag.marks \ {by} ELSE {} IN
  IF others # {} THEN tag' = [tag EXCEPT !.marks = others] /\ UNCHANGED births
  ELSE IF tag = Missing \/ (tag.marks = {} /\ ~Rule("RenewWithoutMark")) THEN Stays
  ELSE Born(by)

MarksTag(by) == tag' = [Missing EXCEPT !.marks = tag.marks \cup {by}] /\ UNCHANGED births

\* go-redis may have sent the command twice.
Sent(script, by) == UNCHANGED <<late, faults>> \/ (Fault("resend") /\ late' = late \cup {<<script, by>>})

LateCopy(script, by) ==
  /\ <<script, by>> \in late /\ late' = late \ {<<script, by>>}
  /\ CASE script = "TagPin" -> Pins(by) [] script = "TagRenew" -> Renews(by) [] script = "Mark" -> MarksTag(by)
  /\ Step("LateCopy", by) /\ UNCHANGED <<origin, entry, caller, writer, promised, faults>>

-----------------------------------------------------------------------------
(* Reads. *)

Becomes(c, r, action) ==
  /\ caller' = [caller EXCEPT ![c] = r]
  /\ Step(action, c) /\ UNCHANGED <<origin, writer, promised>>
OnlyReads == UNCHANGED <<entry, tag, births, late, faults>>

Begun(r) == [r EXCEPT !.promised = promised, !.origin = origin]
Forget(r, pc) == [Idle EXCEPT !.pc = pc, !.role = r.role, !.promised = r.promised, !.origin = r.origin]
WithEntry(r) == [r EXCEPT !.value = entry.value, !.listed = entry.listed, !.found = entry.grant]

Current(listed, t) ==
  IF listed = EmptyList THEN ~Rule("ListsKeyTags")
  ELSE IF listed = NoList THEN ~Rule("NoListNoShare")
  ELSE listed = t.version \/ (t = Missing /\ ~Rule("MissingIsOutdated")) \/ (t.marks # {} /\ ~Rule("MarkedIsMiss"))

\* What r does with a value, given the tag as t.
Judged(r, t) ==
  IF Current(r.listed, t) THEN [r EXCEPT !.pc = "return", !.early = Missing]
  ELSE IF t.marks # {} \/ r.role \in {"follower", "waiter"} THEN Forget(r, "unleased")
  ELSE [Forget(r, "acquire") EXCEPT !.found = r.found]

\* A tag that the key gives rides with the lookup, in either order.
ReadTagFirst(c) ==
  /\ caller[c].pc = "idle" /\ Source = "key" /\ OnlyReads
  /\ Becomes(c, [Begun(Idle) EXCEPT !.pc = "lookup", !.early = tag], "ReadTagFirst")

HoldsOrAwaits(f) ==
  /\ entry.kind = "lease"
  /\ entry.grant = f \/ (caller[f].role = "waiter" /\ caller[f].pc = "acquire" /\ caller[f].found = entry.grant)

SeesMarkedTag(c) == Source = "key" /\ (IF caller[c].pc = "lookup" THEN caller[c].early ELSE tag).marks # {}

Lookup(c) ==
  LET r == IF caller[c].pc = "idle" THEN Begun(Idle) ELSE caller[c] IN
  /\ r.pc \in {"idle", "lookup"} /\ OnlyReads
  /\ \/ /\ entry.kind = "value"
        /\ Becomes(c, IF ~Rule("HitChecks") THEN [WithEntry(r) EXCEPT !.pc = "return"]
                      ELSE IF r.pc = "lookup" THEN Judged(WithEntry(r), r.early)
                      ELSE [WithEntry(r) EXCEPT !.pc = "check"], "Lookup")
     \/ /\ entry.kind = "mark" \/ (entry.kind # "value" /\ SeesMarkedTag(c))
        /\ Becomes(c, Forget(r, "unleased"), "Lookup")
     \/ entry.kind = "empty" /\ Becomes(c, Forget(r, "acquire"), "Lookup")
     \/ entry.kind = "lease" /\ Becomes(c, [Forget(r, "acquire") EXCEPT !.role = "latecomer"], "Lookup")
     \/ \E f \in Callers :
          HoldsOrAwaits(f) /\ Becomes(c, [Forget(r, "follow") EXCEPT !.role = "follower", !.leader = f], "Join")

ReadTag(c) == caller[c].pc = "check" /\ OnlyReads /\ Becomes(c, Judged(caller[c], tag), "ReadTag")

\* A flight stands for every caller that began before it did. It replaces the version that it found outdated.
Acquire(c) ==
  LET r == CASE caller[c].role = "caller"    -> [Begun(caller[c]) EXCEPT !.role = "flight"]
             [] caller[c].role = "latecomer" -> [Begun(caller[c]) EXCEPT !.role = "waiter"]
             [] OTHER -> caller[c]
      Reply(new) == Becomes(c, new, "Acquire")
      pinsFirst == Source = "key" /\ Rule("PinBeforeLoad")
  IN
  /\ r.pc = "acquire" /\ UNCHANGED <<tag, births, late, faults>>
  /\ IF entry.kind = "mark"
       THEN Reply(Forget(r, "unleased")) /\ UNCHANGED entry
     ELSE IF entry.kind = "lease"
       THEN Reply([r EXCEPT !.role = "waiter", !.found = entry.grant]) /\ UNCHANGED entry
     ELSE IF entry.kind = "value" /\ (r.role = "waiter" \/ entry.grant # r.found)
       THEN Reply([WithEntry(r) EXCEPT !.pc = IF Rule("FlightChecks") THEN "check" ELSE "return"]) /\ UNCHANGED entry
     ELSE /\ entry' = [Empty EXCEPT !.kind = "lease", !.grant = c]
          /\ Reply([Forget(r, IF pinsFirst THEN "pin first" ELSE "load") EXCEPT !.role = "flight"])

\* A tag that the loader names is pinned after the load, so its version must be older than the load.
TagPin(c) ==
  LET r == caller[c]
      tooYoung == Source = "loader" /\ Pinned.stamp > r.began /\ Rule("BornBeforeLoad")
  IN
  /\ r.pc \in {"pin first", "pin after"} /\ Pins(c) /\ Sent("TagPin", c) /\ UNCHANGED entry
  /\ Becomes(c, [r EXCEPT !.pc = IF @ = "pin first" THEN "load" ELSE "fill", !.began = 0,
                          !.listed = IF tooYoung THEN NoList ELSE Pinned], "TagPin")

PinFails(c) ==
  /\ caller[c].pc \in {"pin first", "pin after"} /\ Fault("timeout")
  /\ late' = late \cup {<<"TagPin", c>>} /\ UNCHANGED <<entry, tag, births>>
  /\ Becomes(c, [caller[c] EXCEPT !.pc = IF @ = "pin first" THEN "load" ELSE "fill", !.began = 0], "PinFails")

Load(c) ==
  LET r == [caller[c] EXCEPT !.value = origin] IN
  /\ r.pc \in {"load", "unleased"} /\ OnlyReads
  /\ Becomes(c, CASE r.pc = "unleased" -> [r EXCEPT !.pc = "return"]
                  [] r.pc = "load" /\ Source = "key" /\ Rule("PinBeforeLoad") -> [r EXCEPT !.pc = "fill"]
                  [] OTHER -> [r EXCEPT !.pc = "pin after", !.began = births], "Load")

Finishes(c, e, action) ==
  /\ caller[c].pc = "fill" /\ entry' = (IF entry.kind = "lease" /\ entry.grant = c THEN e ELSE entry)
  /\ Becomes(c, [caller[c] EXCEPT !.pc = "return"], action) /\ UNCHANGED <<tag, births, late, faults>>

Fill(c)    == caller[c].listed # NoList /\ Finishes(c, Value(caller[c].value, c, caller[c].listed), "Fill")
Release(c) == caller[c].listed = NoList /\ Finishes(c, Empty, "Release")

\* A follower may have begun after the load did, and after the tag was invalidated.
Return(c) ==
  LET r == caller[c]
      Handed(f) == [f EXCEPT !.pc = IF Rule("FollowerChecks") THEN "check" ELSE "return",
                             !.leader = "", !.value = r.value, !.listed = r.listed]
  IN
  /\ r.pc = "return"
  /\ caller' = [f \in Callers |-> IF f = c THEN [Idle EXCEPT !.pc = "done"]
                                  ELSE IF caller[f].leader = c THEN Handed(caller[f]) ELSE caller[f]]
  /\ Step("Return", c) /\ OnlyReads /\ UNCHANGED <<origin, writer, promised>>

-----------------------------------------------------------------------------
(* Writes. Store.Commit marks before its commit, and InvalidateTags after.    *)

Moves(w, pc, action) == writer' = [writer EXCEPT ![w].pc = pc] /\ Step(action, w) /\ UNCHANGED <<origin, caller>>
GoesOn(w, pc, action) == Moves(w, pc, action) /\ UNCHANGED promised

Returns(w, action) ==
  /\ writer' = [writer EXCEPT ![w] = [pc |-> IF @.pc = "wrongly rolled back" THEN "in doubt" ELSE "done", value |-> 0]]
  /\ promised' = Max(promised, writer[w].value)
  /\ Step(action, w) /\ UNCHANGED <<origin, caller>>

Mark(w) ==
  /\ writer[w].pc = (IF w \in Commits THEN "idle" ELSE "mark")
  /\ GoesOn(w, IF w \in Commits THEN "commit" ELSE "finish", "Mark")
  /\ IF w \in KeyWriters THEN entry' = Marks(entry.marks \cup {w}) /\ UNCHANGED <<tag, births, late, faults>>
     ELSE IF Rule("MarkTags") THEN MarksTag(w) /\ Sent("Mark", w) /\ UNCHANGED entry
     ELSE OnlyReads

Commit(w) ==
  LET next == IF writer[w].pc = "in doubt" THEN "done" ELSE IF w = "invalidate-tag" THEN "mark" ELSE "finish" IN
  /\ writer[w].pc \in {IF w \in Commits THEN "commit" ELSE "idle", "in doubt"}
  /\ origin' = origin + 1 /\ writer' = [writer EXCEPT ![w] = [pc |-> next, value |-> origin + 1]]
  /\ Step("Commit", w) /\ OnlyReads /\ UNCHANGED <<caller, promised>>

\* The commit returns RolledBack, so the marks come off at once.
RollBack(w) ==
  /\ writer[w].pc = "commit" /\ Fault("rollback") /\ UNCHANGED <<entry, tag, births, late>>
  /\ GoesOn(w, IF Assumed("RollbackIsSure") THEN "finish" ELSE "wrongly rolled back", "RollBack")

Finishing(w) == writer[w].pc \in {"finish", "wrongly rolled back"}

TagRenew(w) ==
  /\ Finishing(w) /\ w \notin KeyWriters
  /\ Renews(w) /\ Sent("TagRenew", w) /\ Returns(w, "TagRenew") /\ UNCHANGED entry

ClearsEntry(w) == Finishing(w) /\ entry' = Marks(entry.marks \ {w}) /\ UNCHANGED <<tag, births, late, faults>>
Unmark(w)      == w = "commit-key" /\ ClearsEntry(w) /\ Returns(w, "Unmark")
Invalidate(w)  == w = "invalidate-key" /\ ClearsEntry(w) /\ Returns(w, "Invalidate")

\* Any other failure of the commit leaves a mark too. Doubt shows that the mark outlasts the commit.
Crash(w) ==
  /\ writer[w].pc \in {"commit", "finish"} /\ Fault("crash") /\ UNCHANGED <<entry, tag, births, late>>
  /\ GoesOn(w, IF writer[w].pc = "commit" THEN "in doubt" ELSE "done", "Crash")

MarkExpires(w) ==
  /\ writer[w].pc = "done" /\ w \in tag.marks \cup entry.marks
  /\ tag' = [tag EXCEPT !.marks = @ \ {w}]
  /\ entry' = IF w \in entry.marks THEN Marks(entry.marks \ {w}) ELSE entry
  /\ GoesOn(w, "done", "MarkExpires") /\ UNCHANGED <<births, late, faults>>

\* Eviction, or the end of a TTL.
Loses(marks, action) ==
  /\ Fault(IF marks = {} THEN "evict" ELSE "losemark")
  /\ Step(action, "") /\ UNCHANGED <<origin, births, late, caller, writer, promised>>
EvictTag   == tag # Missing /\ tag' = Missing /\ Loses(tag.marks, "EvictTag") /\ UNCHANGED entry
EvictEntry == entry # Empty /\ entry' = Empty /\ Loses(entry.marks, "EvictEntry") /\ UNCHANGED tag

Next ==
  \/ \E c \in Callers : \/ ReadTagFirst(c) \/ Lookup(c) \/ ReadTag(c) \/ Acquire(c) \/ TagPin(c) \/ PinFails(c)
                        \/ Load(c) \/ Fill(c) \/ Release(c) \/ Return(c)
  \/ \E w \in Writers : \/ Mark(w) \/ Commit(w) \/ RollBack(w) \/ TagRenew(w) \/ Unmark(w) \/ Invalidate(w)
                        \/ Crash(w) \/ MarkExpires(w)
  \/ \E copy \in late : LateCopy(copy[1], copy[2])
  \/ EvictTag \/ EvictEntry

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

Answers == {caller[c] : c \in {c \in Callers : caller[c].pc = "return"}}

\* P1.
Fresh == \A r \in Answers : r.value >= r.promised

\* P2. A caller that bypasses Redis may see a commit at once, so no later one may get what it replaced.
Linearizable == \A r \in Answers : r.value >= r.origin

\* P4: whatever a hit would accept is fresh, also when every caller has finished.
Servable == entry.kind = "value" /\ Current(entry.listed, tag)
NoStaleEntry == Servable => entry.value >= promised

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverHitsAfterWrite  == \A r \in Answers : ~(r.role = "caller" /\ r.listed # NoList /\ r.promised > 0)
NeverShares          == \A r \in Answers : ~(r.role = "follower" /\ r.listed # NoList)
NeverWaitsForValue   == \A r \in Answers : ~(r.role = "waiter" /\ r.listed # NoList)
NeverFollowsWaiter   == \A c \in Callers : caller[c].leader # "" => caller[caller[c].leader].role # "waiter"
NeverOffersStale     == \A c \in Callers : ~(caller[c].role = "follower" /\ caller[c].pc = "check" /\ caller[c].value < caller[c].promised)
NeverFillsOutdated   == ~(entry.kind = "value" /\ entry.grant # "warm" /\ entry.value < promised)
NeverCachesAfterRollback == ~(origin = 0 /\ Servable /\ \A w \in Writers : writer[w].pc = "done")
=============================================================================
