package wire

import "fmt"

// ChangesChannel carries announcements to every member.
const ChangesChannel = "changes"

// AcksChannel carries acknowledgements to one store, and Left.
func AcksChannel(store string) string { return "acks:" + store }

// Left is the message that a store gets from its own Leave, behind every earlier announcement.
const Left = "left"

// An announcement and an acknowledgement begin with the same header: a position and their sender.
const (
	atSequence = 24
	atSender   = 40
	headerSize = 51
)

// Announcement is a writer's message to the members. A new roster sends one too, with nothing changed.
type Announcement struct {
	At      Position
	Writer  string
	Changed Changed
}

// ParseAnnouncement reads a message on ChangesChannel.
func ParseAnnouncement(message string) (Announcement, bool) {
	at, writer, ok := parseHeader(message)
	if !ok {
		return Announcement{}, false
	}
	return Announcement{At: at, Writer: writer, Changed: Changed(message[headerSize:])}, true
}

// Acknowledgement says how far a member has applied the announcements.
type Acknowledgement struct {
	At     Position
	Member string
}

// ParseAcknowledgement reads a message on an AcksChannel.
func ParseAcknowledgement(message string) (Acknowledgement, bool) {
	at, member, ok := parseHeader(message)
	return Acknowledgement{At: at, Member: member}, ok
}

func formatHeader(at Position, sender string) string {
	return fmt.Sprintf("%s%0*d%s", at.Incarnation, atSender-atSequence, at.Sequence, sender)
}

func parseHeader(message string) (at Position, sender string, ok bool) {
	if len(message) < headerSize {
		return Position{}, "", false
	}
	at, ok = parsePosition(message[:atSequence], message[atSequence:atSender])
	return at, message[atSender:headerSize], ok
}
