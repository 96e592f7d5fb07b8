package protocol

// SharderLease names the Lease, in the sharder's namespace, that is renewed for as long as a sharder is at work.
const SharderLease = "ringshard-sharder"
