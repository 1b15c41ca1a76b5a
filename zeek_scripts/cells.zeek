##! Turns text from the network into cells of a tab-separated row: bounded, escaped as
##! in Zeek's logs, and without secrets. The bounds are in bytes, before escaping.

module Nidplug;

const max_name = 512;
const max_uri = 1024;
const max_answers = 4096;
const max_text = 256;

## The start of *text*.
function cell(text: string, most: count): string
	{
	return text == "-" ? "\\x2d" : escape_string(|text| > most ? text[:most] : text);
	}

## The end of a name, where its domain is.
function name_cell(name: string): string
	{
	return name == "-" ? "\\x2d" : escape_string(|name| > max_name ? name[|name| - max_name:] : name);
	}

const credentials = /:\/\/[^\/?]*@/;

# Zeek has decoded the URI, so a password may hold a "/" or a "?". Digits before one are a port.
const decoded_credentials = /:\/\/[^\/?:\[]*:[0-9]*[^0-9\/?][^@]*@/;

## A URI without its query, or the "user:password@" of an absolute one.
function uri_cell(uri: string): string
	{
	if ( "@" in uri && ! starts_with(uri, "/") )
		uri = sub(uri, credentials in uri ? credentials : decoded_credentials, "://");

	local query_at = strstr(uri, "?");
	return cell(query_at > 0 ? uri[:query_at - 1] : uri, max_uri);
	}

## A lookup's first answers, with commas between them.
function answers_cell(answers: vector of string): string
	{
	local all = join_string_vec(answers, ",");

	if ( |all| <= max_answers && count_substr(all, ",") < |answers| )
		return escape_string(all);

	local cells: vector of string;
	local room = max_answers;

	for ( _, text in answers )
		{
		# Only the first may be cut, since part of an address is another address.
		if ( |text| >= room && |cells| > 0 )
			break;

		# Else a TXT record could pose as several answers.
		cells += subst_string(cell(text, room), ",", "\\x2c");
		room = |text| < room ? room - |text| - 1 : 0;
		}

	return join_string_vec(cells, ",");
	}
