#include "frames.h"

#include "crc32c.h"

namespace recordloom {
namespace {

bool is_followed_by_checksum(const uint8_t* at, size_t size) {
  return masked_crc32c({at, size}) == load<uint32_t>(at + size);
}

}  // namespace

void seal_frame(uint8_t* frame, size_t payload_size) {
  uint8_t* payload = frame + kHeaderBytes;
  store<uint64_t>(frame, payload_size);
  store(frame + 8, masked_crc32c({frame, 8}));
  store(payload + payload_size, masked_crc32c({payload, payload_size}));
}

Pieces join_records(const Records& records, bool framed) {
  const size_t count = records.size();
  Buffer<int64_t> offsets(count + 1);
  offsets[0] = 0;
  for (size_t at = 0; at < count; ++at) {
    offsets[at + 1] = offsets[at] + records[at].size + framed * kFrameOverhead;
  }
  Buffer<uint8_t> data(offsets[count]);
  for (size_t at = 0; at < count; ++at) {
#if defined(__GNUC__)
    // In a shuffle, each record comes from far away.
    if (at + 8 < count) __builtin_prefetch(records[at + 8].data);
#endif
    uint8_t* out = data.data() + offsets[at];
    copy_bytes(out + framed * kHeaderBytes, records[at].data, records[at].size);
    if (framed) seal_frame(out, records[at].size);
  }
  return {std::move(data), std::move(offsets)};
}

Buffer<int64_t> scan_frames(Bytes data, uint64_t largest) {
  Buffer<int64_t> offsets;
  offsets.push(0);
  for (size_t at = 0; data.size - at >= kFrameOverhead;) {
    const uint8_t* frame = data.data + at;
    const uint64_t size = load<uint64_t>(frame);
    if (size > largest || size > data.size - at - kFrameOverhead) break;
    if (!is_followed_by_checksum(frame, 8)) break;
    if (!is_followed_by_checksum(frame + kHeaderBytes, size)) break;
    offsets.push(at += size + kFrameOverhead);
  }
  return offsets;
}

Buffer<int64_t> find_headers(Bytes data) {
  Buffer<int64_t> positions;
  for (size_t at = 0; at + kHeaderBytes <= data.size; ++at) {
    const uint8_t* header = data.data + at;
    if (load<uint32_t>(header + 4)) continue;
    // A long run of zeros is no header, since a length of 0 has a checksum.
    if (!load<uint32_t>(header) && !load<uint32_t>(header + 8)) continue;
    if (is_followed_by_checksum(header, 8)) positions.push(at);
  }
  return positions;
}

}  // namespace recordloom
