package asg

import (
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/tidegate/tidegate/internal/api/mark"
)

const (
	// protectionTag holds the protectionRecord, which goes on in protectionTag-2 and so on. The IAM
	// policy names these keys.
	protectionTag = mark.Prefix + "protected"
	// A tag's value has at most 256 characters, so an instance is listed by the end of its ID.
	shortIDLength = 7
	wordsPerTag   = 31

	// The first word of a record.
	allExcept = "all-except"
	only      = "only"
)

// protectionRecord says which of a group's protections from scale-in are tidegate's. It is kept in the
// group's tags, so it outlives the ledger, and it does not grow as instances arrive.
type protectionRecord struct {
	exists bool
	// settingIsOurs means that we made the group protect new instances. Every protection is then ours
	// but the listed ones. In a group that did so already, only the listed ones are.
	settingIsOurs bool
	listed        []string
}

func shortID(id string) string { return id[max(0, len(id)-shortIDLength):] }

func (r protectionRecord) owns(id string) bool {
	return r.exists && r.settingIsOurs != slices.Contains(r.listed, shortID(id))
}

func (g group) protectionTags() []types.Tag {
	var tags []types.Tag
	for _, tag := range g.Tags {
		if key := aws.ToString(tag.Key); strings.HasPrefix(key, protectionTag) {
			tags = append(tags, groupTag(g.name, key, aws.ToString(tag.Value)))
		}
	}
	return tags
}

func (g group) protectionRecord() protectionRecord {
	var record protectionRecord
	for _, tag := range g.protectionTags() {
		for word := range strings.FieldsSeq(aws.ToString(tag.Value)) {
			if word == allExcept || word == only {
				record.exists, record.settingIsOurs = true, word == allExcept
			} else {
				record.listed = append(record.listed, word)
			}
		}
	}
	return record
}

// protectionTagsToWrite returns the tags that make the record cover what protect is about to set, or nil
// if it does already.
func (g group) protectionTagsToWrite() []types.Tag {
	old := g.protectionRecord()
	settingIsOurs := old.settingIsOurs || !g.protectsNew()
	covered := !slices.ContainsFunc(g.unprotected(), func(id string) bool { return !old.owns(id) })
	if old.exists && old.settingIsOurs == settingIsOurs && covered {
		return nil
	}

	words := []string{only}
	if settingIsOurs {
		words = []string{allExcept}
	}
	for _, i := range g.Instances {
		id := aws.ToString(i.InstanceId)
		ours := !aws.ToBool(i.ProtectedFromScaleIn) || old.owns(id)
		if ours != settingIsOurs {
			words = append(words, shortID(id))
		}
	}
	var values []string
	for chunk := range slices.Chunk(words, wordsPerTag) {
		values = append(values, strings.Join(chunk, " "))
	}
	// What a longer record had in further tags is blanked in the same call.
	for len(values) < len(g.protectionTags()) {
		values = append(values, "")
	}
	tags := []types.Tag{groupTag(g.name, protectionTag, values[0])}
	for n, value := range values[1:] {
		tags = append(tags, groupTag(g.name, protectionTag+"-"+strconv.Itoa(n+2), value))
	}
	return tags
}
