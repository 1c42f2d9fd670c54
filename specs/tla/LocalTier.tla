----------------------------- MODULE LocalTier -----------------------------
(* Local copies of one key under read leases, with clocks.                    *)
(*                                                                            *)
(* StaleTaskFence shows what Redis may hold, so here the entry is just the    *)
(* oldest value that a lookup can find. Every deadline is a countdown, in     *)
(* ticks, on the clock of whoever set it. Time may pass between any two       *)
(* steps, so a store that is slow, paused, cut off or dead needs no action of *)
(* its own. A heartbeat or an announcement is sent and run in one step: a     *)
(* delay there only shortens a lease or lengthens a wait.                     *)
EXTENDS Rules, Sequences

CONSTANTS Members,   \* stores with a local tier
          Writers,   \* stores that write once each; they may be members too
          Write,     \* "update", or "invalidate" for a commit and then Invalidate or Clear
          Lease,     \* in ticks
          StartWarm  \* whether the members are already listed, and serving a copy

Stores == Members \cup Writers

VARIABLES origin, entry, marks,
          roster,
          births,    \* numbers the incarnations
          member, writer,
          known,     \* by store: the incarnation in which it last saw members, or 0
          promised,  \* the newest value that a write which returned stands for
          lost,      \* counts down one lease from the loss of the roster
          warned,    \* every writer had seen the members of each roster that was lost
          step

cache == <<origin, entry, marks>>
history == <<promised, lost, warned>>
View == <<cache, roster, births, member, writer, known, history, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
Down(ticks) == Max(ticks, 1) - 1

At(incarnation, sequence) == [incarnation |-> incarnation, sequence |-> sequence]
Nowhere == At(0, 0)
Nothing == [some |-> FALSE]
Some(v) == [some |-> TRUE, value |-> v]

Unlisted == [left |-> 0, warming |-> 0]
Missing == [at      |-> Nowhere,
            young   |-> 0,   \* of its first lease
            settled |-> 0,   \* members of an earlier roster may still serve copies
            busy    |-> 0,   \* anyone may
            listed  |-> [m \in Members |-> Unlisted]]

AtStart == IF StartWarm THEN Lease ELSE 0

Init ==
  /\ origin = 0 /\ entry = 0 /\ marks = {}
  /\ roster = [Missing EXCEPT !.at = At(1, 0), !.busy = AtStart, !.listed = [m \in Members |-> [Unlisted EXCEPT !.left = AtStart]]]
  /\ births = 1
  /\ member = [m \in Members |->
       [line    |-> "up",      \* the subscription; "cut" until that is noticed, then "down"; or "closed"
        inbox   |-> <<>>,
        applied |-> At(1, 0),
        beat    |-> Nothing,   \* a heartbeat's reply on its way
        offer   |-> Nothing,   \* a lease that waits for announcements
        from    |-> 0,         \* until it may keep copies
        until   |-> AtStart,   \* of its lease
        lookup  |-> Nothing,   \* a reply on its way, with a valid ticket
        copy    |-> IF StartWarm THEN Some(0) ELSE Nothing,
        owes    |-> {},        \* acknowledgements to send
        gone    |-> FALSE,     \* it has left the roster
        unread  |-> 0]]        \* messages in its inbox from before it left
  /\ writer = [w \in Writers |->
       [pc      |-> "idle",
        value   |-> 0,         \* its commit, once made
        idle    |-> 0,         \* no store can have kept a copy
        at      |-> Nowhere,   \* its announcement
        settled |-> 0,
        waits   |-> [m \in Members |-> 0],
        heard   |-> [m \in Members |-> Nowhere]]]
  /\ known = [s \in Stores |-> IF StartWarm /\ s \in Members THEN 1 ELSE 0]
  /\ promised = 0 /\ lost = 0 /\ warned = TRUE /\ faults = 0 /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* The roster, as in lib/roster.lua. *)

Gone == roster.at = Nowhere
Listeners == {m \in Members : member[m].line = "up"}

\* The roster as a script finds it, for a caller that last saw members in incarnation k.
Open(k) ==
  LET r == IF Gone THEN [Missing EXCEPT !.at = At(births + 1, 0), !.young = Lease] ELSE roster
      doubt == \/ Gone /\ Listeners # {} /\ Rule("CountListeners")
               \/ k \notin {0, r.at.incarnation} /\ Rule("ReportKnown")
  IN IF doubt THEN [r EXCEPT !.settled = r.young, !.busy = Max(@, r.young)] ELSE r

\* A member that has lost both its listing and, unawares, its subscription has left no sign.
Opens ==
  /\ Gone /\ Assumed("OneSignRemains") => \A m \in Members : member[m].line # "cut"
  /\ births' = IF Gone THEN births + 1 ELSE births

Message(at, from, ours) == [at |-> at, from |-> from, ours |-> ours]
Birth == IF Gone THEN <<Message(At(births + 1, 0), "", FALSE)>> ELSE <<>>
Publish(ms, messages) ==
  [m \in Members |-> IF m \in Listeners THEN [ms[m] EXCEPT !.inbox = @ \o messages] ELSE ms[m]]

List(r, m) ==
  [r EXCEPT !.busy = Lease,
            !.listed[m] = [left |-> Lease, warming |-> IF @.left > 0 THEN @.warming ELSE Lease]]

Writing(s) == s \in Writers /\ writer[s].pc # "done"

\* What a store learns from a heartbeat. A writer that is done stands for a new store.
Learn(s, busy, incarnation, left) ==
  /\ known' = [known EXCEPT ![s] = IF busy /\ (s \in Members \/ Writing(s)) THEN incarnation ELSE 0]
  /\ writer' = IF Writing(s) /\ ~busy THEN [writer EXCEPT ![s].idle = left] ELSE writer

Heartbeat(s) ==
  /\ Opens
  /\ IF s \in Members /\ member[s].line \in {"up", "cut"} /\ ~member[s].gone
     THEN /\ member[s].beat = Nothing /\ member[s].offer = Nothing
          /\ roster' = List(Open(known[s]), s)
          /\ member' = Publish([member EXCEPT ![s].beat =
                          Some([at |-> roster'.at, left |-> Lease, broken |-> FALSE,
                                warming |-> roster'.listed[s].warming])], Birth)
          /\ UNCHANGED <<known, writer>>
     ELSE /\ roster' = Open(known[s])
          /\ member' = Publish(member, Birth)
          /\ Learn(s, roster'.busy > 0, roster'.at.incarnation, Lease)
  /\ Step("Heartbeat", s) /\ UNCHANGED <<cache, history, faults>>

\* A copy of an earlier heartbeat lands, and nobody gets its reply.
LateHeartbeat(m) ==
  /\ Fault("late") /\ Opens
  /\ roster' = List(Open(0), m) /\ member' = Publish(member, Birth)
  /\ Step("LateHeartbeat", m) /\ UNCHANGED <<cache, writer, known, history>>

Live(r) == {m \in Members : r.listed[m].left > 0}
Numbered(r) == IF Live(r) = {} THEN r ELSE [r EXCEPT !.at.sequence = @ + 1]
Announcement(r, from, ours) == Birth \o IF Live(r) = {} THEN <<>> ELSE <<Message(r.at, from, ours)>>

\* Some other store announces some other key.
OtherKey ==
  /\ Fault("otherkey") /\ Opens
  /\ roster' = Numbered(Open(0)) /\ member' = Publish(member, Announcement(roster', "", FALSE))
  /\ Step("OtherKey", "") /\ UNCHANGED <<cache, writer, known, history>>

Evict ==
  /\ ~Gone /\ Fault("evict")
  /\ roster' = Missing
  /\ IF Assumed("OneSignRemains") THEN UNCHANGED <<lost, warned>>
     ELSE lost' = Lease /\ warned' = (warned /\ \A w \in Writers : Writing(w) => known[w] = roster.at.incarnation)
  /\ Step("Evict", "") /\ UNCHANGED <<cache, births, member, writer, known, promised>>

-----------------------------------------------------------------------------
(* Members. *)

Forget(s) == [s EXCEPT !.copy = Nothing, !.lookup = IF Rule("VoidLookups") THEN Nothing ELSE @]
Void(s)   == [Forget(s) EXCEPT !.offer = Nothing, !.from = 0, !.until = 0]
SkipTo(s, at, rule) == [(IF Rule(rule) THEN Void(s) ELSE s) EXCEPT !.applied = at]

\* A heartbeat's lease counts only once the announcements before it are applied.
Accept(s) ==
  IF s.offer = Nothing THEN s
  ELSE IF s.offer.value.sequence > s.applied.sequence /\ Rule("CatchUpFirst") THEN s
  ELSE [(IF s.until = 0 /\ Rule("LapseVoids") THEN Forget(s) ELSE s)
          EXCEPT !.from = s.offer.value.from, !.until = s.offer.value.until, !.offer = Nothing]

Becomes(m, s) == member' = [member EXCEPT ![m] = s] /\ UNCHANGED <<cache, births, history>>
Alone(m, s)   == Becomes(m, s) /\ UNCHANGED <<roster, writer, known>>

HeartbeatReturns(m) ==
  LET b == member[m].beat.value
      s == [member[m] EXCEPT !.beat = Nothing]
      t == IF b.at.incarnation # s.applied.incarnation THEN SkipTo(s, b.at, "IncarnationVoids") ELSE s
      offer == [sequence |-> b.at.sequence,
                from     |-> IF Rule("WarmUp") THEN b.warming ELSE 0,
                until    |-> IF Rule("CountFromSend") THEN b.left ELSE Lease]
  IN
  /\ member[m].beat # Nothing
  /\ Becomes(m, IF s.gone \/ b.broken THEN s ELSE Accept([t EXCEPT !.offer = Some(offer)]))
  /\ Learn(m, TRUE, b.at.incarnation, 0)
  /\ Step("HeartbeatReturns", m) /\ UNCHANGED <<roster, faults>>

\* The next heartbeat is due, and the announcements before the last have not come.
\* The code also subscribes anew, which is a Cut.
SkipAhead(m) ==
  LET s == member[m] IN
  /\ s.offer # Nothing
  /\ Alone(m, [SkipTo(s, At(s.applied.incarnation, s.offer.value.sequence), "GapVoids") EXCEPT !.offer = Nothing])
  /\ Step("SkipAhead", m) /\ UNCHANGED faults

Take(s) == [s EXCEPT !.inbox = Tail(@), !.unread = Down(@)]

Receive(m) ==
  LET n == Head(member[m].inbox)
      s == Take(member[m])
      t == IF n.at.incarnation # s.applied.incarnation THEN SkipTo(s, n.at, "IncarnationVoids")
           ELSE IF n.at.sequence # s.applied.sequence + 1 THEN SkipTo(s, n.at, "GapVoids")
           ELSE s
      theirs == n.ours /\ n.from # m
      u == IF theirs THEN [Forget(t) EXCEPT !.owes = IF Writing(n.from) THEN @ \cup {n} ELSE @] ELSE t
  IN
  /\ member[m].inbox # <<>>
  /\ Alone(m, Accept([u EXCEPT !.applied = n.at]))
  /\ Step("Receive", m) /\ UNCHANGED faults

Acknowledge(m) ==
  \E n \in member[m].owes :
    /\ Becomes(m, [member[m] EXCEPT !.owes = @ \ {n}])
    /\ writer' = IF Writing(n.from) THEN [writer EXCEPT ![n.from].heard[m] = n.at] ELSE writer
    /\ Step("Acknowledge", m) /\ UNCHANGED <<roster, known, faults>>

\* The ticket is taken and the lookup runs. A lookup that ran later could only be newer.
Lookup(m) ==
  /\ member[m].from = 0 /\ member[m].until > 0 /\ marks = {}
  /\ member[m].lookup = Nothing /\ member[m].copy = Nothing
  /\ Alone(m, [member[m] EXCEPT !.lookup = Some(entry)])
  /\ Step("Lookup", m) /\ UNCHANGED faults

Keep(m) ==
  /\ member[m].lookup # Nothing
  /\ Alone(m, [member[m] EXCEPT !.lookup = Nothing, !.copy = IF member[m].until > 0 THEN member[m].lookup ELSE @])
  /\ Step("Keep", m) /\ UNCHANGED faults

LoseMessage(m) ==
  /\ member[m].inbox # <<>> /\ Fault("lose")
  /\ Alone(m, Take(member[m])) /\ Step("LoseMessage", m)

\* Redis drops the subscription. The member notices, and subscribes again, in its own time.
Cut(m) ==
  /\ member[m].line = "up" /\ Fault("cut")
  /\ Alone(m, [member[m] EXCEPT !.line = "cut"]) /\ Step("Cut", m)

Notice(m) ==
  LET s == IF Rule("BreakVoids") THEN Void(member[m]) ELSE member[m] IN
  /\ s.line = "cut"
  /\ Alone(m, [s EXCEPT !.line = "down", !.inbox = <<>>, !.unread = 0,
                        !.beat = IF @ = Nothing THEN @ ELSE [@ EXCEPT !.value.broken = Rule("BreakVoidsHeartbeat")]])
  /\ Step("Notice", m) /\ UNCHANGED faults

Subscribe(m) ==
  /\ member[m].line = "down"
  /\ Alone(m, [member[m] EXCEPT !.line = "up"]) /\ Step("Subscribe", m) /\ UNCHANGED faults

\* The member stops serving, and only then leaves. The script sends it a message, which
\* arrives behind every announcement that a writer may be waiting for it to acknowledge.
Leave(m) ==
  LET s == IF Rule("ResignFirst") THEN Void(member[m]) ELSE member[m] IN
  /\ s.line = "up" /\ ~s.gone /\ Fault("close")
  /\ Becomes(m, [s EXCEPT !.gone = TRUE, !.unread = Len(s.inbox)])
  /\ roster' = [roster EXCEPT !.listed[m] = Unlisted]
  /\ Step("Leave", m) /\ UNCHANGED <<writer, known>>

\* It hangs up once that message has come, and its acknowledgements are sent. The code
\* gives up after one lease, when no writer is waiting for it any more.
Close(m) ==
  LET s == member[m] IN
  /\ s.gone /\ s.line # "closed"
  /\ Rule("AcknowledgeBeforeClose") => s.unread = 0 /\ s.owes = {}
  /\ Alone(m, [s EXCEPT !.line = "closed", !.inbox = <<>>, !.unread = 0, !.owes = {}])
  /\ Step("Close", m) /\ UNCHANGED faults

-----------------------------------------------------------------------------
(* Writers. Each change in Redis is followed by an announcement and a wait.   *)

Goes(w, pc) == writer' = [writer EXCEPT ![w].pc = pc]
NoRoster == UNCHANGED <<roster, births, member, known, lost, warned, faults>>

Mark(w) ==
  /\ writer[w].pc = "idle" /\ Write = "update"
  /\ marks' = marks \cup {w} /\ Goes(w, IF Rule("WaitBeforeWrite") THEN "changed" ELSE "write")
  /\ Step("Mark", w) /\ NoRoster /\ UNCHANGED <<origin, entry, promised>>

Commit(w) ==
  /\ writer[w].pc = IF Write = "update" THEN "write" ELSE "idle"
  /\ origin' = origin + 1
  /\ writer' = [writer EXCEPT ![w].pc = "committed", ![w].value = origin + 1]
  /\ Step("Commit", w) /\ NoRoster /\ UNCHANGED <<entry, marks, promised>>

\* Or unmark, after an Update.
Invalidate(w) ==
  /\ writer[w].pc = "committed"
  /\ entry' = IF Rule("ChangeFirst") THEN origin ELSE entry
  /\ marks' = marks \ {w} /\ Goes(w, "changed")
  /\ Step("Invalidate", w) /\ NoRoster /\ UNCHANGED <<origin, promised>>

\* Redis may lose a mark, and P1 must remain.
LoseMark ==
  /\ marks # {} /\ Fault("lostmark") /\ marks' = {} /\ entry' = origin
  /\ Step("LoseMark", "") /\ UNCHANGED <<origin, roster, births, member, writer, known, history>>

Announce(w) ==
  LET r == Numbered(Open(known[w]))
      own == IF w \in Members /\ Rule("ForgetOwn") THEN [member EXCEPT ![w] = Forget(@)] ELSE member
  IN
  /\ writer[w].pc = "changed" /\ writer[w].idle = 0 /\ Opens
  /\ roster' = r /\ member' = Publish(own, Announcement(r, w, TRUE))
  /\ writer' = [writer EXCEPT ![w].pc = "waiting", ![w].at = r.at, ![w].settled = r.settled,
                              ![w].waits = [m \in Members |-> IF m = w THEN 0 ELSE r.listed[m].left]]
  /\ Step("Announce", w) /\ UNCHANGED <<cache, known, history, faults>>

Released(w, m) ==
  LET s == writer[w] IN
  \/ (IF Rule("FixedDeadline") THEN s.waits[m] ELSE roster.listed[m].left) = 0
  \/ /\ s.heard[m].incarnation = s.at.incarnation \/ ~Rule("AckIncarnation")
     /\ s.heard[m].sequence >= s.at.sequence
  \/ ~Rule("WaitForMembers")

\* The wait is over, or was skipped on the word of an idle roster.
Proceed(w) ==
  LET s == writer[w]
      t == [s EXCEPT !.at = Nowhere, !.settled = 0, !.waits = [m \in Members |-> 0]]
  IN
  /\ \/ s.pc = "changed" /\ s.idle > 0
     \/ s.pc = "waiting" /\ (s.settled = 0 \/ ~Rule("WaitUntilSettled")) /\ \A m \in Members : Released(w, m)
  /\ writer' = [writer EXCEPT ![w] = IF s.value = 0 THEN [t EXCEPT !.pc = "write"]
                                     ELSE [t EXCEPT !.pc = "done", !.idle = 0, !.heard = [m \in Members |-> Nowhere]]]
  /\ promised' = Max(promised, s.value)
  /\ entry' = IF Rule("ChangeFirst") THEN entry ELSE origin
  /\ Step("Proceed", w) /\ NoRoster /\ UNCHANGED <<origin, marks>>

-----------------------------------------------------------------------------
(* Time. *)

RedisTicks ==
  roster' = [roster EXCEPT !.young = Down(@), !.settled = Down(@), !.busy = Down(@),
               !.listed = [m \in Members |-> [left |-> Down(@[m].left), warming |-> Down(@[m].warming)]]]

MembersTick ==
  member' = [m \in Members |-> [member[m] EXCEPT
               !.from = Down(@), !.until = Down(@),
               !.beat = IF @ = Nothing THEN @ ELSE [@ EXCEPT !.value.left = Down(@)],
               !.offer = IF @ = Nothing THEN @ ELSE [@ EXCEPT !.value.from = Down(@), !.value.until = Down(@)]]]

WritersTick ==
  writer' = [w \in Writers |-> [writer[w] EXCEPT
               !.idle = IF Rule("IdleExpires") THEN Down(@) ELSE @, !.settled = Down(@),
               !.waits = [m \in Members |-> Down(@[m])]]]

Tick ==
  /\ RedisTicks /\ MembersTick /\ WritersTick /\ lost' = Down(lost)
  /\ Step("Tick", "") /\ UNCHANGED <<cache, births, known, promised, warned, faults>>

\* The members' clocks stand still for a tick, as on a suspended machine, or Redis's jumps.
Skew ==
  /\ \/ ~Assumed("ClocksKeepPace") /\ RedisTicks /\ WritersTick /\ UNCHANGED member
     \/ ~Assumed("RedisClockIsSteady") /\ RedisTicks /\ UNCHANGED <<member, writer>>
  /\ Step("Skew", "") /\ UNCHANGED <<cache, births, known, history, faults>>

Writes(w) == Mark(w) \/ Commit(w) \/ Invalidate(w) \/ Announce(w) \/ Proceed(w)

Next ==
  \/ \E s \in Stores : Heartbeat(s)
  \/ \E m \in Members :
       \/ HeartbeatReturns(m) \/ Receive(m) \/ Acknowledge(m) \/ Lookup(m) \/ Keep(m) \/ Leave(m) \/ Close(m)
       \/ SkipAhead(m) \/ LateHeartbeat(m) \/ LoseMessage(m) \/ Cut(m) \/ Notice(m) \/ Subscribe(m)
  \/ \E w \in Writers : Writes(w)
  \/ OtherKey \/ Evict \/ LoseMark \/ Tick \/ Skew

Spec == Init /\ [][Next]_vars

\* Time passes and writers go on. Members need do nothing at all.
FairSpec == Spec /\ WF_vars(Tick) /\ \A w \in Writers : WF_vars(Writes(w))

-----------------------------------------------------------------------------
(* The promise. A local hit is instant, so it is enough to ask, in every      *)
(* state, what each member would serve.                                       *)

Served == {member[m].copy.value : m \in {n \in Members : member[n].copy # Nothing /\ member[n].until > 0}}

\* P1.
Fresh == \A v \in Served : v >= promised

\* P2: under Update, a copy is always what the origin holds.
Linearizable == Write = "update" /\ "lostmark" \notin Faults => \A v \in Served : v = origin

\* A member whose acknowledgement ends a wait has taken that announcement from its inbox.
AcknowledgedIsApplied ==
  \A w \in Writers, m \in Members :
    writer[w].waits[m] > 0 /\ Released(w, m) =>
      \A i \in DOMAIN member[m].inbox : member[m].inbox[i].at # writer[w].at

\* If nothing else goes wrong, no writer waits out the lease of a member that has closed.
ClosedDelaysNobody ==
  \A w \in Writers, m \in Members :
    faults = 1 /\ member[m].line = "closed" /\ writer[w].pc = "waiting" => Released(w, m)

\* What remains when a member leaves no sign, as in a restart of Redis: staleness ends
\* one lease after the roster was lost, and never starts for a writer that knew of members.
StaleForOneLease  == lost = 0 => Fresh
FreshIfWriterKnew == warned => Fresh

\* P5: no member can hold up a writer. Each wait is a countdown of one lease at most.
EveryWriterReturns == <>(\A w \in Writers : writer[w].pc = "done")

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

NeverServesAfterWrite == \A v \in Served : v = 0
NeverServesDuringWait == ~\E w \in Writers : writer[w].pc = "waiting" /\ \E v \in Served : v < origin
NeverAcknowledged ==
  ~\E w \in Writers, m \in Members : writer[w].pc = "waiting" /\ writer[w].waits[m] > 0 /\ Released(w, m)
NeverSkips     == ~\E w \in Writers : writer[w].pc = "changed" /\ writer[w].idle > 0 /\ Live(roster) # {}
NeverUnsettled == ~\E w \in Writers : writer[w].settled > 0 /\ known[w] = 0 /\ Served # {}
=============================================================================
