package cloud

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

const requestID = "00000000-0000-4000-8000-000000000000"

// service is how one AWS API encodes its replies and words its common errors.
type service struct {
	prefix            string // in IAM
	contentType       string
	throttled, denied apiError
}

var (
	autoScaling = &service{"autoscaling", "text/xml", apiError{status: 400, code: "Throttling"}, apiError{status: 403, code: "AccessDenied"}}
	ec2         = &service{"ec2", "text/xml", apiError{status: 503, code: "RequestLimitExceeded"}, apiError{status: 403, code: "UnauthorizedOperation"}}
	ssm         = &service{"ssm", "application/x-amz-json-1.1", apiError{status: 400, code: "ThrottlingException"}, apiError{status: 400, code: "AccessDeniedException"}}
	eks         = &service{"eks", "application/json", apiError{status: 429, code: "TooManyRequestsException"}, apiError{status: 403, code: "AccessDeniedException"}}
	zonalShift  = &service{"arc-zonal-shift", "application/json", apiError{status: 429, code: "ThrottlingException"}, apiError{status: 403, code: "AccessDeniedException"}}
)

func (s *service) errorFor(fault Fault, action string) *apiError {
	switch fault {
	case Throttled:
		return &apiError{s.throttled.status, s.throttled.code, "Rate exceeded"}
	case Denied:
		return &apiError{s.denied.status, s.denied.code, fmt.Sprintf("User: arn:aws:iam::%s:user/lab is not authorized to perform: %s:%s", account, s.prefix, action)}
	case Busy:
		return busy(action)
	case Failing:
		return &apiError{http.StatusInternalServerError, "InternalFailure", "An internal error has occurred."}
	}
	return nil
}

func busy(action string) *apiError {
	switch action {
	case "LaunchInstances":
		return &apiError{http.StatusInternalServerError, "IdempotentCallInProgress", "A request with this client token is in progress."}
	case "TerminateInstanceInAutoScalingGroup", "SetDesiredCapacity":
		return badRequest("ScalingActivityInProgress", "A scaling activity is in progress and blocks this action.")
	}
	return &apiError{http.StatusInternalServerError, "ResourceContention", "The resource has a pending update."}
}

// write sends a reply. Encoding our own structs fails only when the client has gone, so errors are dropped.
func (s *service) write(w http.ResponseWriter, action string, out reply) {
	w.Header().Set("Content-Type", s.contentType)
	w.Header().Set("X-Amzn-Requestid", requestID)
	switch s {
	case autoScaling:
		fmt.Fprintf(w, `<%sResponse xmlns="http://autoscaling.amazonaws.com/doc/2011-01-01/">`, action)
		_ = xml.NewEncoder(w).EncodeElement(out, xml.StartElement{Name: xml.Name{Local: action + "Result"}})
		fmt.Fprintf(w, "<ResponseMetadata><RequestId>%s</RequestId></ResponseMetadata></%sResponse>", requestID, action)
	case ec2:
		_ = xml.NewEncoder(w).EncodeElement(out, xml.StartElement{Name: xml.Name{Space: "http://ec2.amazonaws.com/doc/2016-11-15/", Local: action + "Response"}})
	default:
		_ = json.NewEncoder(w).Encode(out)
	}
}

func (s *service) writeError(w http.ResponseWriter, e *apiError) {
	w.Header().Set("Content-Type", s.contentType)
	w.Header().Set("X-Amzn-Requestid", requestID)
	switch s {
	case autoScaling, ec2:
		open, end := "<ErrorResponse><Error>", "</Error><RequestId>"+requestID+"</RequestId></ErrorResponse>"
		if s == ec2 {
			open, end = "<Response><Errors><Error>", "</Error></Errors><RequestID>"+requestID+"</RequestID></Response>"
		}
		w.WriteHeader(e.status)
		fmt.Fprintf(w, "%s<Code>%s</Code><Message>", open, e.code)
		_ = xml.EscapeText(w, []byte(e.message))
		fmt.Fprint(w, "</Message>", end)
	default:
		w.Header().Set("X-Amzn-Errortype", e.code)
		w.WriteHeader(e.status)
		_ = json.NewEncoder(w).Encode(struct {
			Type    string `json:"__type"`
			Message string `json:"message,omitempty"`
		}{e.code, e.message})
	}
}

// params are a request's fields, flattened as the query protocols do it.
type params struct{ url.Values }

// list returns PREFIX.1, PREFIX.2 and so on.
func (p params) list(prefix string) []string {
	var values []string
	for n := 1; p.Has(prefix + "." + strconv.Itoa(n)); n++ {
		values = append(values, p.Get(prefix+"."+strconv.Itoa(n)))
	}
	return values
}

// structs returns "PREFIX.1.", "PREFIX.2." and so on, for as long as they have the field key.
func (p params) structs(prefix, key string) []string {
	var prefixes []string
	for n := 1; p.Has(fmt.Sprintf("%s.%d.%s", prefix, n, key)); n++ {
		prefixes = append(prefixes, fmt.Sprintf("%s.%d.", prefix, n))
	}
	return prefixes
}

func (p params) number(key string, fallback int) (int, error) {
	if !p.Has(key) {
		return fallback, nil
	}
	n, err := strconv.Atoi(p.Get(key))
	if err != nil || n < 0 {
		return 0, invalid("The value %q of %s is not a whole number.", p.Get(key), key)
	}
	return n, nil
}

// page cuts out the page that a request asks for: 50 items, or up to limit if sizeKey says so.
func page[T any](in params, items []T, sizeKey string, limit int) (_ []T, next string, err error) {
	size, err := in.number(sizeKey, 50)
	if err != nil || size < 1 || size > limit {
		return nil, "", invalid("%s must be between 1 and %d.", sizeKey, limit)
	}
	start, err := in.number("NextToken", 0)
	if err != nil {
		return nil, "", badRequest("InvalidNextToken", "The token %q is invalid.", in.Get("NextToken"))
	}
	items = items[min(start, len(items)):]
	if len(items) > size {
		return items[:size], strconv.Itoa(start + size), nil
	}
	return items, "", nil
}
