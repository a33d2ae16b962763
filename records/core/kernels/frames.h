// TFRecord frames: a length, its checksum, the payload, and the payload's checksum.
#pragma once

#include "buffer.h"

namespace recordloom {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFrameOverhead = kHeaderBytes + 4;

// Serialized records, as ranges of one buffer.
struct Records {
  Bytes data;
  Offsets starts, stops;

  size_t size() const { return starts.size; }
  Bytes operator[](size_t at) const {
    return {data.data + starts[at], static_cast<size_t>(stops[at] - starts[at])};
  }
};

// Writes the header and the trailer around the payload that lies at `frame + kHeaderBytes`.
void seal_frame(uint8_t* frame, size_t payload_size);

// The records end to end, each in a frame if `framed`.
Pieces join_records(const Records& records, bool framed);

// The offsets of the frames at the start of `data`, up to the first that is cut, fails a checksum
// or has a payload of more than `largest` bytes.
Buffer<int64_t> scan_frames(Bytes data, uint64_t largest);

// Every position that holds an intact header for under 4 GiB.
Buffer<int64_t> find_headers(Bytes data);

}  // namespace recordloom
