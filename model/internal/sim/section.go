package sim

import "encoding/binary"

// Section is the answer of one shape in an entry.
type Section struct {
	Absent bool
	Tags   map[string]string // the version that it lists for each
	Body   string
}

// parseSections reads what follows the header of an entry of format 2.
func parseSections(text string) (sections []Section) {
	const atTagsSize, atBodySize, atTags = 1, 3, 7
	for text != "" {
		header := []byte(text[:atTags])
		atBody := atTags + int(binary.BigEndian.Uint16(header[atTagsSize:]))
		end := atBody + int(binary.BigEndian.Uint32(header[atBodySize:]))
		absent := text[0] == 'A' || text[0] == 'a'
		sections = append(sections, Section{absent, parseTags(text[atTags:atBody]), text[atBody:end]})
		text = text[end:]
	}
	return sections
}

func parseTags(list string) map[string]string {
	tags := map[string]string{}
	for list != "" {
		atVersion := 1 + int(list[0])
		end := atVersion + grantSize
		tags[list[1:atVersion]] = list[atVersion:end]
		list = list[end:]
	}
	return tags
}
