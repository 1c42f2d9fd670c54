------------------------------ MODULE Failover ------------------------------
(* One key on two servers that replicate asynchronously, are promoted and     *)
(* demoted, and restart from snapshots. Any batch may go to either server,    *)
(* which covers clients that switch at different times. A batch is a pipeline *)
(* whose steps run one by one; StaleTaskFence has what else the network can   *)
(* do to it. Deadlines are countdowns, in ticks.                              *)
EXTENDS Rules, Sequences

CONSTANTS Stores,      \* each starts with no view, as a new instance does, and reads again and again
          Info,        \* whether they may run INFO; if not, they go by the witness
          Write,       \* "invalidate", "update", or "doubt" for an Update whose writer is gone before its commit
          Extra,       \* "none"; "filter", and the write creates the key; "tier", with the roster on these
                       \* servers; or "shard", for a tier whose roster is on a shard that never fails
          Second,      \* in ticks: a read lease, the life of a young grant, and the silence that voids copies
          SwitchTime   \* in ticks

VARIABLES origin,
          server,
          issued,      \* how many identities have been made
          store, writer,
          promised,    \* the newest value that a write which returned stands for
          overlap,     \* what is left of SwitchTime, while there are two primaries
          calm,        \* counts down one Second from when the last client switched
          step

clocks == <<overlap, calm>>
View == <<origin, server, issued, store, writer, promised, clocks, faults>>
vars == <<View, step>>

Step(action, who) == step' = <<action, who>>
Down(ticks) == Max(ticks, 1) - 1

Servers == {"a", "b"}
Other(x) == IF x = "a" THEN "b" ELSE "a"
Tier == Extra \in {"tier", "shard"}

Never == 99   \* an end that does not count down
Closer(ends) == IF ends = Never THEN ends ELSE Down(ends)

Empty    == [kind |-> "empty", identity |-> 0, grant |-> 0, value |-> 0, ends |-> Never]
NoFilter == [identity |-> 0, has |-> FALSE]
NoCopy   == [value |-> 0, ends |-> 0]

\* A record's witness is made with it, so one number stands for its identity and for its token.
NoRecord == [identity |-> 0,
             new      |-> 0,   \* what is left of one read lease from `since`
             young    |-> 0]   \* until `young until`

NoRead == [pc       |-> "idle",  \* or "lookup", "guard", "acquire" or "fill"
           left     |-> <<>>,    \* of its pipeline
           at       |-> "",      \* the server that the pipeline went to
           identity |-> 0,       \* that it passed to the commands
           reply    |-> Empty,
           ticket   |-> FALSE,   \* the lookup under way may become a copy
           grant    |-> 0,
           value    |-> 0,
           promised |-> 0,       \* when it began
           exposed  |-> FALSE]   \* it began before the calm

Init ==
  /\ origin = 0 /\ issued = 1
  /\ server = [x \in Servers |->
       [role      |-> IF x = "a" THEN "primary" ELSE "replica",   \* or "deposed" but accepting writes, or "refusing" them
        id        |-> IF Info THEN 1 ELSE 0,                      \* the replication id, which a replica shares
        witnesses |-> {},
        promoted  |-> FALSE,
        touched   |-> FALSE,   \* since its demotion, a store has made a record on the other server
        entry |-> Empty, filter |-> NoFilter, record |-> NoRecord]]
  /\ store = [s \in Stores |->
       [view    |-> 0,    \* the identity that its last probe found
        heard   |-> 0,    \* what is left of one Second from when that probe was sent
        line    |-> "",   \* the server of the connection that was checked, if checks are per connection
        refused |-> {},   \* the servers that it saw refuse as replicas
        read    |-> NoRead,
        copy    |-> NoCopy]]
  /\ writer = "idle" /\ promised = 0 /\ overlap = 0 /\ calm = 0 /\ faults = 0
  /\ step = <<"Init", "">>

-----------------------------------------------------------------------------
(* Redis. *)

Accepts(x) == server[x].role \in {"primary", "deposed"}
TwoPrimaries == \A x \in Servers : Accepts(x)
WithData(to, from) == [to EXCEPT !.entry = from.entry, !.filter = from.filter, !.record = from.record]

Changes(x, new) ==
  /\ server' = [server EXCEPT ![x] = new]
  /\ UNCHANGED <<origin, issued, store, writer, promised>>

\* Replicas are followed only while a fault may still come.
Replicate(x) ==
  LET from == server[Other(x)] IN
  /\ faults < MaxFaults /\ server[x].role = "replica" /\ from.role = "primary"
  /\ Changes(x, [WithData(server[x], from) EXCEPT
                   !.id = from.id, !.witnesses = IF Assumed("WitnessStaysPut") THEN @ ELSE from.witnesses])
  /\ Step("Replicate", x) /\ UNCHANGED <<clocks, faults>>

Witnessed(x) == server[x].record.identity \in server[x].witnesses

\* A demotion leaves the witness in place. So before the next promotion the server must have lost
\* the record that names it, or every store must have seen it refuse. Less than that is not enough.
Noticed(x) ==
  \/ Info \/ ~Witnessed(x) \/ \A s \in Stores : x \in store[s].refused
  \/ ~Assumed("EveryStoreNotices") /\ \E s \in Stores : x \in store[s].refused
  \/ ~Assumed("RecordReplicates") /\ server[x].touched
  \/ ~Assumed("DemotionIsNoticed") \/ ~Assumed("WitnessStaysPut")

NewId == IF Info THEN issued + 1 ELSE 0
Issues == issued' = IF Info THEN issued + 1 ELSE issued

\* In a "failover" the old primary is dead or refuses writes. In a "switch" it accepts them for a while.
Promote(x, kind) ==
  /\ server[x].role = "replica" /\ Noticed(x) /\ Fault(kind) /\ Issues
  /\ server' = [server EXCEPT ![x] = [@ EXCEPT !.role = "primary", !.id = NewId, !.promoted = TRUE, !.touched = FALSE],
                              ![Other(x)].role = IF kind = "switch" THEN "deposed" ELSE "refusing"]
  /\ IF kind = "switch" THEN overlap' = SwitchTime /\ calm' = Second ELSE UNCHANGED clocks
  /\ Step("Promote", x) /\ UNCHANGED <<origin, store, writer, promised>>

\* The last client switches, or the old primary starts to refuse writes for want of replicas.
Retire(x) ==
  /\ server[x].role = "deposed" /\ Changes(x, [server[x] EXCEPT !.role = "refusing"]) /\ overlap' = 0
  /\ Step("Retire", x) /\ UNCHANGED <<calm, faults>>

\* Its connections and its scripts remain.
Demote(x) ==
  /\ faults < MaxFaults /\ server[x].role = "refusing" /\ Changes(x, [server[x] EXCEPT !.role = "replica", !.promoted = FALSE])
  /\ Step("Demote", x) /\ UNCHANGED <<clocks, faults>>

\* The replica's data, which is the primary's as it was at some time, stands for the snapshot.
Restart(x) ==
  /\ server[x].role = "primary" /\ server[Other(x)].role = "replica" /\ Fault("restart") /\ Issues
  /\ server' = [server EXCEPT ![x] = [WithData(@, server[Other(x)]) EXCEPT !.id = NewId, !.witnesses = {}]]
  /\ store' = [s \in Stores |-> [store[s] EXCEPT !.read = IF @.at = x THEN NoRead ELSE @, !.line = IF @ = x THEN "" ELSE @]]
  /\ Step("Restart", x) /\ UNCHANGED <<origin, writer, promised, clocks>>

EvictRecord(x) ==
  /\ server[x].record # NoRecord /\ Fault("evict") /\ Changes(x, [server[x] EXCEPT !.record = NoRecord])
  /\ Step("EvictRecord", x) /\ UNCHANGED clocks

-----------------------------------------------------------------------------
(* Identity. *)

\* What the check answers: INFO, or the record by way of the witness that the store knows.
Names(x, identity) ==
  IF Info THEN server[x].id = identity
  ELSE server[x].record.identity = identity /\ (identity \in server[x].witnesses \/ ~Rule("WitnessIsNotResent"))

\* The record was made on this server, in its present term as a primary.
Valid(x) ==
  /\ server[x].record # NoRecord
  /\ IF Info THEN server[x].record.identity = server[x].id ELSE Witnessed(x) \/ ~Rule("NeedWitness")

Suspects(s, x) == x \in store[s].refused /\ Rule("RefusalRenews")
Current(s, x)  == Valid(x) /\ store[s].view = server[x].record.identity /\ ~Suspects(s, x)
Young(x)       == server[x].record.young > 0

\* Some store loads a witness and sets the record. They are one step here: if the witness goes to
\* another process, or another store's record comes first, the record is just not valid, or not set.
Identify(x) ==
  LET old == server[x]
      identity == IF Info THEN old.id
                  ELSE IF old.record = NoRecord /\ old.witnesses # {} /\ ~Rule("MissingRenews")
                  THEN CHOOSE w \in old.witnesses : TRUE ELSE issued + 1
      young == old.promoted /\ (Info \/ old.record # NoRecord \/ Assumed("PromotionIsKnown"))
      record == [identity |-> identity,
                 new      |-> IF Extra = "tier" /\ (old.record = NoRecord \/ Rule("SinceIsReset")) THEN Second ELSE old.record.new,
                 young    |-> IF young THEN SwitchTime ELSE 0]
  IN
  /\ Accepts(x) /\ issued' = Max(issued, identity)
  /\ server' = [server EXCEPT ![x].record = record, ![x].witnesses = IF Info THEN @ ELSE @ \cup {identity},
                              ![Other(x)].touched = ~Assumed("RecordReplicates") /\ server[Other(x)].role = "replica"]
  /\ Step("Identify", x) /\ UNCHANGED <<origin, writer, promised, clocks, faults>>

Renews(x) ==
  \/ ~Valid(x) /\ Identify(x) /\ UNCHANGED store
  \/ \E s \in Stores : Suspects(s, x) /\ Identify(x) /\ store' = [store EXCEPT ![s].refused = @ \ {x}]

Becomes(s, new) == store' = [store EXCEPT ![s] = new] /\ UNCHANGED <<origin, issued, writer, promised, clocks>>
Alone(s, new)   == Becomes(s, new) /\ UNCHANGED <<server, faults>>
Void(t)         == [t EXCEPT !.copy = NoCopy, !.read.ticket = FALSE]

\* With the roster on these servers, a probe is also the heartbeat that lists the store and gives it a lease.
Probe(s, x) ==
  LET identity == server[x].record.identity
      t == IF identity # store[s].view /\ Rule("IdentityVoidsCopies") THEN Void(store[s]) ELSE store[s]
  IN
  /\ Valid(x) /\ ~Suspects(s, x) /\ (Accepts(x) \/ ~Rule("ProbeChecksWrites"))
  /\ Alone(s, [t EXCEPT !.view = identity,
                        !.heard = IF Tier \/ ~Rule("CheckEveryBatch") THEN Second ELSE 0,
                        !.line = IF Rule("CheckAgainOnConnection") THEN "" ELSE x])
  /\ Step("Probe", s)

\* A store that was paused reads the reply of a probe long after it was sent.
LateReply(s) ==
  /\ ~Rule("CountFromSend") /\ store[s].view # 0 /\ Fault("pause")
  /\ Becomes(s, [store[s] EXCEPT !.heard = Second])
  /\ Step("LateReply", s) /\ UNCHANGED server

SeeRefusal(s, x) ==
  /\ ~Info /\ server[x].role = "replica" /\ server[x].witnesses # {}
  /\ Alone(s, [store[s] EXCEPT !.refused = @ \cup {x}]) /\ Step("SeeRefusal", s)

-----------------------------------------------------------------------------
(* Batches. The write comes after the commands. If it came first, the server  *)
(* could be demoted and take another's data behind it, and keep its witness.  *)

Pipeline == IF Rule("WriteAfterCommands") THEN <<"commands", "write", "check">> ELSE <<"write", "commands", "check">>
Listens(t) == t.heard > 0 \/ (Extra = "shard" /\ ~Rule("SilenceVoidsCopies"))

\* The batches whose next step is this part: the one under way, or any new one. A batch that is sent
\* again, or follows a miss, is a new one here, which only asks more of it.
Due(s, part) ==
  LET t == store[s]
      new == {[NoRead EXCEPT !.pc = pc, !.left = Pipeline, !.at = x, !.identity = t.view, !.promised = promised,
                             !.exposed = calm > 0, !.ticket = Tier /\ pc = "lookup" /\ Listens(t)] :
              pc \in IF Extra = "filter" THEN {"guard"} ELSE {"lookup", "acquire"}, x \in Servers}
  IN IF t.read.left # <<>> THEN (IF Head(t.read.left) = part THEN {t.read} ELSE {})
     ELSE IF t.read.pc = "idle" /\ t.view # 0 /\ Head(Pipeline) = part THEN new ELSE {}

Ran(s, r) == [store[s] EXCEPT !.read = [r EXCEPT !.left = Tail(@)]]

\* The reply is dropped, or it is neither a hit nor a grant. A load with no grant is always fresh.
Ends(s) == [store[s] EXCEPT !.read = NoRead]

CheckWrite(s, r) ==
  Alone(s, IF Accepts(r.at) \/ ~Rule("CheckWrites") THEN Ran(s, r) ELSE Ends(s)) /\ Step("CheckWrite", s)

Trusts(r, identity) == r.identity = identity \/ ~Rule("IdentityFence")

\* A hit that is fresh, and that cannot become a copy, does no harm whether or not it counts.
Replies(s, r, hit) == IF hit.value < r.promised \/ r.ticket THEN Ran(s, [r EXCEPT !.reply = hit]) ELSE Ends(s)
Hit(v, ends) == [Empty EXCEPT !.kind = "value", !.value = v, !.ends = ends]

Lookup(s, r) ==
  LET e == server[r.at].entry IN
  /\ r.pc = "lookup"
  /\ Alone(s, IF e.kind = "value" /\ Trusts(r, e.identity)
              THEN Replies(s, r, Hit(e.value, IF r.ticket THEN e.ends ELSE Never)) ELSE Ends(s))
  /\ Step("Lookup", s)

\* Value 0 is the key's absence.
BloomCheck(s, r) ==
  LET f == server[r.at].filter
      rejects == f # NoFilter /\ ~f.has /\ (Trusts(r, f.identity) \/ ~Rule("FenceFilters"))
  IN
  /\ r.pc = "guard"
  /\ Alone(s, IF rejects THEN Replies(s, r, Hit(0, Never)) ELSE Ends(s))
  /\ Step("BloomCheck", s)

\* The script runs whatever the check will say, so it may leave a lease under a stale identity.
\* A new grant differs from every one that is still stored or held.
Acquire(s, r) ==
  LET e == server[r.at].entry
      trusted == Trusts(r, e.identity)
      taken == {server[x].entry.grant : x \in Servers} \cup {store[t].read.grant : t \in Stores}
      lease == [Empty EXCEPT !.kind = "lease", !.identity = r.identity, !.grant = CHOOSE g \in 1..9 : g \notin taken,
                             !.ends = IF Young(r.at) /\ Rule("YoungGrantsEnd") THEN Second ELSE Never]
      refuses == \/ ~Accepts(r.at)
                 \/ server[r.at].record = NoRecord /\ Rule("GrantNeedsRecord")   \* the primary may be young
                 \/ e.kind = "mark" /\ (trusted \/ Rule("HonourAnyMark"))
                 \/ e.kind = "lease" /\ trusted
  IN
  /\ r.pc = "acquire"
  /\ IF refuses THEN Alone(s, Ends(s))
     ELSE IF e.kind = "value" /\ (trusted \/ ~Rule("FenceAcquire")) THEN Alone(s, Replies(s, r, Hit(e.value, Never)))
     ELSE /\ server' = [server EXCEPT ![r.at].entry = lease] /\ UNCHANGED faults
          /\ Becomes(s, Ran(s, [r EXCEPT !.grant = lease.grant, !.promised = 0, !.exposed = FALSE]))
  /\ Step("Acquire", s)

Counts(s, r) ==
  IF ~Rule("CheckEveryBatch") THEN store[s].heard > 0 /\ r.identity = store[s].view
  ELSE IF ~Rule("CheckAgainOnConnection") THEN store[s].line = r.at /\ r.identity = store[s].view
  ELSE Names(r.at, r.identity) /\ ~Suspects(s, r.at)

\* A hit is returned, and may become a copy. With a grant, the loader reads the origin.
CheckIdentity(s, r) ==
  LET copy == [value |-> r.reply.value, ends |-> IF Rule("CopyEndsWithValue") THEN r.reply.ends ELSE Never] IN
  /\ Alone(s, IF ~Counts(s, r) THEN Ends(s)
              ELSE IF r.grant # 0 THEN [store[s] EXCEPT !.read = [NoRead EXCEPT !.pc = "fill", !.grant = r.grant, !.value = origin]]
              ELSE [Ends(s) EXCEPT !.copy = IF r.ticket /\ copy.ends > 0 THEN copy ELSE @])
  /\ Step("CheckIdentity", s)

-----------------------------------------------------------------------------
(* Loads. A grant carries its identity, so these scripts need no check. *)

Holds(s, x) == server[x].entry.kind = "lease" /\ server[x].entry.grant = store[s].read.grant

\* Under the rule a renewal changes nothing that is modelled here.
Renew(s, x) ==
  /\ ~Rule("RenewalKeepsEnd") /\ Accepts(x) /\ Holds(s, x) /\ server[x].entry.ends # Never
  /\ Changes(x, [server[x] EXCEPT !.entry.ends = Second])
  /\ Step("Renew", s) /\ UNCHANGED <<clocks, faults>>

\* A revived lease lets a stale fill in. The value inherits the lease's identity, and so is never trusted.
Fill(s, x) ==
  LET e == server[x].entry
      ends == CASE ~Rule("YoungByStamp") /\ ~Young(x)        -> Never
                [] ~Rule("CountFromStamp") /\ e.ends # Never -> Second
                [] OTHER                                     -> e.ends
      value == [Hit(store[s].read.value, ends) EXCEPT !.identity = IF Rule("InheritIdentity") THEN e.identity ELSE store[s].view]
  IN
  /\ store[s].read.pc = "fill"
  /\ server' = IF Accepts(x) /\ Holds(s, x) THEN [server EXCEPT ![x].entry = value] ELSE server
  /\ Becomes(s, [store[s] EXCEPT !.read = NoRead])
  /\ Step("Fill", s) /\ UNCHANGED faults

-----------------------------------------------------------------------------
(* The writer, and the builder. LocalTier and BloomGuard have their steps in  *)
(* full. The writer sends nothing twice, as if it died on returning.          *)

Writes(pc, action) == writer' = pc /\ Step(action, "writer") /\ UNCHANGED <<issued, clocks, faults>>
Leaves(x, entry) ==
  /\ Accepts(x)
  /\ server' = [server EXCEPT ![x].entry = entry, ![x].filter = IF @ = NoFilter THEN @ ELSE [@ EXCEPT !.has = TRUE]]

Mark(x) ==
  /\ writer = "idle" /\ Write # "invalidate" /\ Writes("marked", "Mark")
  /\ Leaves(x, [Empty EXCEPT !.kind = "mark"]) /\ UNCHANGED <<origin, store, promised>>

Commit ==
  /\ writer = (IF Write = "invalidate" THEN "idle" ELSE "marked") /\ origin' = origin + 1
  /\ Writes(IF Write = "doubt" THEN "done" ELSE "committed", "Commit")
  /\ promised' = (IF Write = "doubt" THEN origin' ELSE promised) /\ UNCHANGED <<server, store>>

Invalidate(x) ==
  /\ writer = "committed" /\ Writes(IF Tier THEN "changed" ELSE "done", "Invalidate") /\ Leaves(x, Empty)
  /\ promised' = (IF Tier THEN promised ELSE origin) /\ UNCHANGED <<origin, store>>

\* A roster knows only the members that have sent a heartbeat to its primary. Those of the
\* primary before may have lost their subscriptions too, so the writer waits out their leases.
Announce(x) ==
  LET members == IF Extra = "shard" THEN Stores
                 ELSE {s \in Stores : store[s].view = server[x].record.identity /\ store[s].heard > 0}
      waits == IF members = {} THEN Rule("IdleRosterWaitsToo") ELSE Rule("WaitOneLease")
  IN
  /\ writer = "changed" /\ Writes("done", "Announce")
  /\ Extra = "tier" => /\ Accepts(x) /\ Valid(x) /\ \A s \in Stores : ~Suspects(s, x)
                       /\ waits => server[x].record.new = 0
  /\ store' = [s \in Stores |-> IF s \in members THEN Void(store[s]) ELSE store[s]]
  /\ promised' = origin /\ UNCHANGED <<origin, server>>

Build(s, x) ==
  /\ Extra = "filter" /\ Accepts(x) /\ Current(s, x) /\ server[x].filter.identity # store[s].view
  /\ ~Young(x) \/ ~Rule("NoScanWhileYoung")
  /\ Changes(x, [server[x] EXCEPT !.filter = [identity |-> store[s].view, has |-> origin > 0 \/ writer = "marked"]])
  /\ Step("Build", s) /\ UNCHANGED <<clocks, faults>>

-----------------------------------------------------------------------------
(* Time. *)

Older(t) ==
  LET u == [t EXCEPT !.heard = Down(@), !.read.reply.ends = Closer(@),
                     !.copy = IF Closer(@.ends) = 0 THEN NoCopy ELSE [@ EXCEPT !.ends = Closer(@)]]
  IN IF Listens(u) THEN u ELSE Void(u)

Tick ==
  /\ TwoPrimaries /\ Assumed("SwitchInTime") => overlap > 1
  /\ server' = [x \in Servers |-> [server[x] EXCEPT
                  !.entry = IF Closer(@.ends) = 0 THEN Empty ELSE [@ EXCEPT !.ends = Closer(@)],
                  !.record.new = Down(@), !.record.young = Down(@)]]
  /\ store' = [s \in Stores |-> Older(store[s])]
  /\ overlap' = Down(overlap) /\ calm' = IF TwoPrimaries THEN calm ELSE Down(calm)
  /\ Step("Tick", "") /\ UNCHANGED <<origin, issued, writer, promised, faults>>

Next ==
  \/ \E s \in Stores :
       \/ \E r \in Due(s, "commands") : Lookup(s, r) \/ BloomCheck(s, r) \/ Acquire(s, r)
       \/ \E r \in Due(s, "write") : CheckWrite(s, r)
       \/ \E r \in Due(s, "check") : CheckIdentity(s, r)
       \/ LateReply(s)
       \/ \E x \in Servers : Probe(s, x) \/ SeeRefusal(s, x) \/ Renew(s, x) \/ Fill(s, x) \/ Build(s, x)
  \/ \E x \in Servers :
       \/ Replicate(x) \/ Promote(x, "failover") \/ Promote(x, "switch") \/ Retire(x) \/ Demote(x)
       \/ Restart(x) \/ EvictRecord(x) \/ Renews(x) \/ Mark(x) \/ Invalidate(x) \/ Announce(x)
  \/ Commit \/ Tick

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* The promise. *)

\* The hits that are about to be returned, although they are older than their calls.
StaleAnswers ==
  UNION {{r \in Due(s, "check") : r.reply.kind = "value" /\ r.reply.value < r.promised /\ Counts(s, r)} : s \in Stores}

\* A call that began now would get an old value from a copy, or by joining the flight whose grant it sees.
StaleOnOffer ==
  \E s \in Stores :
    \/ store[s].copy # NoCopy /\ store[s].copy.value < promised
    \/ /\ store[s].read.pc = "fill" /\ store[s].read.value < promised
       /\ \E x \in Servers : Accepts(x) /\ Holds(s, x) /\ Current(s, x) /\ server[x].entry.identity = store[s].view

\* P1 and P6, with one primary at a time.
Fresh == StaleAnswers = {} /\ ~StaleOnOffer

\* With two at once: for every read that begins one Second or more after the last client has switched.
FreshAfterSwitch == (\A r \in StaleAnswers : r.exposed) /\ (calm = 0 => ~StaleOnOffer)

\* P4: nothing stale stays under the identity that a store would accept.
NothingLaundered ==
  \A s \in Stores, x \in Servers :
    LET e == server[x].entry IN
    calm = 0 /\ Accepts(x) /\ Current(s, x) /\ e.kind = "value" /\ e.identity = store[s].view => e.value >= promised

\* P2 survives a failover that keeps the mark.
MarkSurvives ==
  [][\A x \in Servers : server[x].entry.kind = "mark" /\ step'[1] = "Acquire" => server'[x].entry.kind = "mark"]_server

-----------------------------------------------------------------------------
(* Reachability: a config asks TLC to refute each of these. *)

OnPrimary(Test(_)) == \E x \in Servers : server[x].role = "primary" /\ Test(server[x])

NeverRevivesValue == ~OnPrimary(LAMBDA p : p.entry.kind = "value" /\ p.entry.value < promised)
NeverLosesBit     == ~OnPrimary(LAMBDA p : promised > 0 /\ p.filter # NoFilter /\ ~p.filter.has)
NeverRefills      == ~OnPrimary(LAMBDA p : p.promoted /\ p.entry.value > 0 /\ p.entry.identity = p.record.identity /\ p.entry.ends = Never)
NeverRevivesLease ==
  ~\E s \in Stores, x \in Servers :
     store[s].read.pc = "fill" /\ store[s].read.value < promised /\ Accepts(x) /\ Holds(s, x)
NeverDropsGrant == \A s \in Stores : \A r \in Due(s, "check") : r.grant # 0 => Counts(s, r)
NeverKeepsWitness == ~\E s \in Stores, x \in Servers : Accepts(x) /\ Valid(x) /\ Suspects(s, x)
NeverCopiesYoungValue == \A s \in Stores : store[s].copy.ends \in {0, Never}
=============================================================================
