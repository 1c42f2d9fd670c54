---------------------------- MODULE ReplayPages -----------------------------
EXTENDS Pages, Sentences

Name(v) == IF v = 0 THEN "nothing" ELSE "version " \o ToString(v - 1)
Hit(i)  == entry[i].kind = "value" /\ Current(i, entry[i].listed)

TagFacts == IF "tag" \in marked THEN MarkedBy("tag", {"writer"}) ELSE IF version = 0 THEN {"tag is empty"} ELSE {"tag has " \o Name(version)}

EntryFacts(i) ==
  CASE i \in marked -> MarkedBy(i, {"writer"})
    [] entry[i].kind = "lease" -> {i \o " is leased to " \o i}
    [] entry[i].kind = "value" -> {i \o " holds " \o V(entry[i].value), i \o " lists " \o Name(entry[i].listed)}
    [] OTHER -> {i \o " is empty"}

ItemFacts(i) ==
  EntryFacts(i)
  \cup When(Hit(i), {"a hit of the " \o i \o " gets " \o V(entry[i].value)})
  \cup When(copy[i] # None, {"the copy of the " \o i \o " is " \o V(copy[i])})
  \cup When(flight[i].pc = "pin", Sends(i, "tag_pin tag"))
  \cup When(flight[i].pc = "load", Paused(i, "loading"))
  \cup When(flight[i].pc = "fill", Sends(i, "fill " \o i))
  \cup When(lookup[i].read # {}, UNION {Sends("member", "lookup " \o name) : name \in Reads(i) \ lookup[i].read})

Round == IF Settled THEN "none" ELSE Head(writer.rounds)
Operation(name) == IF Round = "mark" THEN "mark " \o name ELSE IF name = "tag" THEN "tag_renew tag" ELSE "unmark " \o name

WriterFacts ==
  CASE Settled            -> {"the write is settled"}
    [] Round = "commit"   -> When(Write = "commit", Paused("writer", "writing"))
    [] Round = "announce" -> Sends("writer", "announce")
    [] OTHER              -> UNION {Sends("writer", Operation(name)) : name \in writer.names \ writer.done}

Facts == TagFacts \cup WriterFacts \cup UNION {ItemFacts(i) : i \in Items}

Action == step'[1]
Who    == step'[2]

Loaded == flight'["page"].value
Source == IF Loaded = copy["row"] THEN "copy"
          ELSE IF Hit("row") /\ Loaded = entry["row"].value THEN "hit"
          ELSE IF Loaded = origin THEN "origin" ELSE "flight"

\* One command announces all the names. It is sent in the round's last step, and nothing comes between.
Announcing == Round = "announce" /\ writer.done # {}
Early == Action = "Announce" /\ Announcing'

Label == IF step' = <<"Load", "page">> THEN step' \o <<Source>> ELSE IF Early THEN step' \o <<"early">> ELSE step'

AfterStep ==
  When(Action = "Fill", Returning(Who, V(flight[Who].value)))
  \cup When(Action = "Announce" /\ lookup' # lookup, {"hint the lookup is void"})

\* A name whose announcement voids a lookup goes last.
AnnouncesAtOnce == (Announcing => Action = "Announce") /\ (Early => lookup' = lookup)
\* A lookup that finds the tag marked starts no flight.
NoFlightUnderMark == Action = "Acquire" /\ Tagged(Who) => "tag" \notin marked
\* A loader that joined the row's flight would wait for its fill.
NoJoin == step' = <<"Load", "page">> => Source # "flight"
\* The code takes both snapshots before either read, so it voids more lookups than the spec.
SnapshotsTogether == step' = <<"Announce", "tag">> => \A i \in Items : Tagged(i) => lookup[i].read # {i}

Edge ==
  /\ AnnouncesAtOnce /\ NoFlightUnderMark /\ NoJoin /\ SnapshotsTogether
  /\ PrintEdge(View, View', Label, IF Early THEN Facts ELSE Facts' \cup AfterStep)
=============================================================================
