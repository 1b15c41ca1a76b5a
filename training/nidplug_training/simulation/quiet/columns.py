"""The columns of Zeek 9's logs, and how it writes a value."""

from typing import Any

_ENDS = "ts:time uid id.orig_h:addr id.orig_p:port id.resp_h:addr id.resp_p:port "
_LISTED = {
    "conn": "proto:enum service duration:interval orig_bytes:count resp_bytes:count conn_state local_orig:bool "
    "local_resp:bool missed_bytes:count history orig_pkts:count orig_ip_bytes:count resp_pkts:count "
    "resp_ip_bytes:count tunnel_parents:set[string] ip_proto:count",
    "dns": "proto:enum trans_id:count rtt:interval query qclass:count qclass_name qtype:count qtype_name "
    "rcode:count rcode_name AA:bool TC:bool RD:bool RA:bool Z:count answers:vector[string] "
    "TTLs:vector[interval] rejected:bool opcode:count opcode_name",
    "ssl": "version cipher curve server_name resumed:bool last_alert next_protocol established:bool ssl_history "
    "cert_chain_fps:vector[string] client_cert_chain_fps:vector[string] sni_matches_cert:bool",
    "http": "trans_depth:count method host uri referrer version user_agent origin request_body_len:count "
    "response_body_len:count status_code:count status_msg info_code:count info_msg tags:set[enum] username "
    "password proxied:set[string] orig_fuids:vector[string] orig_filenames:vector[string] "
    "orig_mime_types:vector[string] resp_fuids:vector[string] resp_filenames:vector[string] "
    "resp_mime_types:vector[string]",
    "ssh": "version:count auth_success:bool auth_attempts:count direction:enum client server cipher_alg mac_alg "
    "compression_alg kex_alg host_key_alg host_key_fingerprint",
    "ftp": "user password command arg mime_type file_size:count reply_code:count reply_msg "
    "data_channel.passive:bool data_channel.orig_h:addr data_channel.resp_h:addr data_channel.resp_p:port fuid",
    "ntlm": "username hostname domainname server_nb_computer_name server_dns_computer_name server_tree_name "
    "success:bool",
    "kerberos": "request_type client service success:bool error_msg from:time till:time cipher forwardable:bool "
    "renewable:bool client_cert_subject client_cert_fuid server_cert_subject server_cert_fuid",
}
COLUMNS = {
    log: {
        name: kind or "string" for name, _, kind in (word.partition(":") for word in (_ENDS + text).split())
    }
    for log, text in _LISTED.items()
}


def cell(value: Any) -> str:
    kind = type(value)
    if value is None:
        return "-"
    if kind is bool:
        return "T" if value else "F"
    if kind is list:
        return ",".join(map(cell, value)) or "(empty)"
    return f"{value:.6f}" if isinstance(value, float) else str(value)
