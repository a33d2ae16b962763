// libFuzzer's targets. An input is a byte that chooses the target, a byte of options, and data.
#include <random>

#include "../../records/core/kernels/png_rows.h"
#include "checks.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace recordloom {
namespace {

constexpr size_t kPrefix = 2;

// The contents of the fields of `data`, and then whatever is no field.
Strings split(Bytes data) {
  Strings parts;
  const uint8_t* rest = data.begin();
  try {
    for (FieldReader fields(data, 0); !fields.is_done();) {
      const Bytes content = fields.next().content;
      parts.push_back(string_of(content));
      rest = content.end();
    }
  } catch (const Malformed&) {
    parts.emplace_back(rest, data.end());
  }
  return parts;
}

// The keys that were found. The bits of `twist` leave some out, and give some another kind.
Kinds kinds_of(const Decoded& found, unsigned twist) {
  Kinds kinds;
  for (const bool is_list : {false, true}) {
    const Map& map = is_list ? found.lists : found.context;
    for (size_t at = 0; at < map.columns.size(); ++at) {
      Kind kind = map.columns[at].first_kind;
      if (twist >> at % 3 & 1) kind = static_cast<Kind>((kind + 1 + twist / 8) % 4);
      if (kind) kinds[is_list][string_of(map.keys[at])] = kind;
    }
  }
  return kinds;
}

void fuzz_decode(uint8_t mode, Bytes data) {
  const Strings records = split(data);
  const Batch batch(records);
  const bool with_lists = mode & 1, is_strict = mode & 2;
  const size_t most_keys = (mode & 12) == 12 ? 3 : SIZE_MAX;
  const Decoded found = decoded(batch, {}, {with_lists, true, false, SIZE_MAX});
  const Kinds kinds = kinds_of(found, mode >> 4);
  const DecodeOptions options{with_lists, is_strict, is_strict, most_keys};
  const Decoded all = decoded(batch, kinds, options);
  if (all.fault.code == Fault::kMalformed) CHECK(found.fault && found.fault.row <= all.fault.row);
  if (found.fault && is_strict) CHECK(all.fault && all.fault.row <= found.fault.row);
  if (all.fault.code == Fault::kTooManyKeys) return CHECK(all.fault.found > most_keys);

  // A record means the same alone as among others.
  Strings canonical;
  for (size_t row = 0; row < records.size(); ++row) {
    const Batch alone({records[row]});
    const Decoded one = decoded(alone, kinds, options);
    if (all.fault && all.fault.row == row) return CHECK(one.fault.code == all.fault.code);
    CHECK(!one.fault);
    canonical.push_back(Reencoder()(one, 1, with_lists)[0]);
  }
  CHECK(!all.fault && Reencoder()(all, records.size(), with_lists) == canonical);

  const Batch written(canonical);
  const Decoded again = decoded(written, kinds, {with_lists, true, true, SIZE_MAX});
  CHECK(!again.fault && again.rows_with_unknown_fields.empty());
  CHECK(Reencoder()(again, records.size(), with_lists, true) ==
        strings_of(join_records(written.records(), true)));
}

template <typename T>
void check_encoding(Bytes data, size_t cut) {
  std::vector<T> values(data.size / sizeof(T));
  copy_bytes(reinterpret_cast<uint8_t*>(values.data()), data.data, values.size() * sizeof(T));
  cut = std::min(cut, values.size());
  Strings expected(2);
  for (size_t at = 0; at < values.size(); ++at) expected[at >= cut] += plain_varint(values[at]);
  const Numbers rows = {0, static_cast<int64_t>(cut), static_cast<int64_t>(values.size())};
  const Integers integers{values.data(), sizeof(T), std::is_signed_v<T>};
  CHECK(strings_of(encode_varints(integers, offsets_of(rows))) == expected);
}

void fuzz_varints(uint8_t mode, Bytes data) {
  const size_t size = data.size - std::min<size_t>(mode, data.size);
  CHECK(kernel_varints(data, size) == plain_varints({data.data, size}));
  constexpr std::array checks = {check_encoding<int8_t>,  check_encoding<uint8_t>,
                                 check_encoding<int16_t>, check_encoding<uint16_t>,
                                 check_encoding<int32_t>, check_encoding<uint32_t>,
                                 check_encoding<int64_t>, check_encoding<uint64_t>};
  checks[mode % 8](data, mode / 8);
}

// What is accepted is exactly what framing gives, and a flipped bit stops the scan at its frame.
void fuzz_frames(uint8_t mode, Bytes data) {
  CHECK(crc32c(data) == bitwise_crc(data));
  const uint64_t largest = mode & 1 ? mode : UINT64_MAX;
  const Numbers offsets = numbers_of(scan_frames(data, largest));
  Strings payloads;
  for (size_t at = 1; at < offsets.size(); ++at) {
    payloads.emplace_back(&data[offsets[at - 1]] + kHeaderBytes, data.data + offsets[at] - 4);
    CHECK(payloads.back().size() <= largest);
  }
  CHECK(string_of(join_records(Batch(payloads).records(), true).data.view()) ==
        string_of({data.data, static_cast<size_t>(offsets.back())}));

  const Strings parts = split(data);
  const Batch batch(parts);
  CHECK(strings_of(join_records(batch.records(), false)) == parts);
  const Pieces frames = join_records(batch.records(), true);
  Numbers starts = numbers_of(frames.offsets);
  CHECK(numbers_of(scan_frames(frames.data.view(), UINT64_MAX)) == starts);
  if (parts.empty()) return;
  const int64_t place = mode * frames.data.size() / 256;
  frames.data[place] ^= 1 << mode % 8;
  starts.erase(std::upper_bound(starts.begin(), starts.end(), place), starts.end());
  CHECK(numbers_of(scan_frames(frames.data.view(), UINT64_MAX)) == starts);
}

void fuzz_headers(uint8_t, Bytes data) {
  Numbers expected;
  for (size_t at = 0; at + kHeaderBytes <= data.size; ++at) {
    const bool is_intact = masked_crc32c({&data[at], 8}) == load<uint32_t>(&data[at + 8]);
    if (is_intact && load<uint64_t>(&data[at]) <= UINT32_MAX) expected.push_back(at);
  }
  CHECK(numbers_of(find_headers(data)) == expected);
}

// Offsets and places are signed bytes, some of which stand for huge numbers.
void fuzz_padding(uint8_t mode, Bytes data) {
  const size_t item_size = mode % 8 + 1, count = mode / 8 % 8, room = 100;
  if (data.size <= 2 * count) return;
  Numbers rows, places;
  for (size_t at = 0; at <= 2 * count; ++at) {
    const int64_t number = static_cast<int8_t>(data[at]);
    (at % 2 ? places : rows).push_back(number > 120 ? INT64_MAX >> (127 - number) : number);
  }
  std::vector<uint8_t> dense(room * item_size), expected(dense);
  bool fits = true;
  for (size_t at = 0; at < count && fits; ++at) {
    const __int128 start = rows[at], stop = rows[at + 1], place = places[at];
    fits = 0 <= start && start <= stop && stop * item_size <= data.size && place >= 0 &&
           place + stop - start <= room;
    for (size_t byte = 0; fits && byte < (stop - start) * item_size; ++byte) {
      expected[place * item_size + byte] = data[start * item_size + byte];
    }
  }
  const Span<uint8_t> out{dense.data(), dense.size()};
  CHECK(spread_rows(data, offsets_of(rows), offsets_of(places), item_size, out) == fits);
  CHECK(!fits || dense == expected);
}

// A digest depends on the salt and the key joined, and not on the keys before it.
void fuzz_hashes(uint8_t mode, Bytes data) {
  const Bytes salt{data.data, std::min<size_t>(mode, data.size)};
  const auto check = [&](const Buffer<uint64_t>& ranks, size_t at, const std::string& key) {
    const Buffer<uint64_t> alone = hash_keys({}, Batch({string_of(salt) + key}).records());
    CHECK(ranks[2 * at] == alone[0] && ranks[2 * at + 1] == alone[1]);
  };
  const Strings keys = split(data);
  const Buffer<uint64_t> ranks = hash_keys(salt, Batch(keys).records());
  for (size_t at = 0; at < keys.size(); ++at) check(ranks, at, keys[at]);
  if (data.size < 16) return;
  const Numbers numbers = {load<int64_t>(data.data), load<int64_t>(data.data + 8) >> mode % 64};
  for (const size_t at : {0, 1}) {
    check(hash_keys(salt, offsets_of(numbers)), at, std::to_string(numbers[at]));
  }
}

// Beside the filters as PNG's specification words them.
void fuzz_png(uint8_t mode, Bytes data) {
  const size_t step = mode % 8 + 1, size = step * (mode / 8 % 4 + 1),
               count = data.size / (size + 1);
  std::vector<uint8_t> lines(data.begin(), data.begin() + count * (size + 1)), rows(count * size);
  std::vector<uint8_t> expected(rows.size());
  bool is_known = step != 5 && step != 7;
  for (size_t at = 0; at < expected.size(); ++at) {
    const size_t row = at / size, place = at % size;
    uint8_t& filter = lines[row * (size + 1)];
    if (mode < 224) filter %= 5;
    const int left = place >= step ? expected[at - step] : 0, up = row ? expected[at - size] : 0;
    const int corner = row && place >= step ? expected[at - size - step] : 0;
    const auto is_nearer = [&](int one, int other) {
      return std::abs(left + up - corner - one) < std::abs(left + up - corner - other);
    };
    const int guesses[] = {0, left, up, (left + up) / 2, std::min({left, up, corner}, is_nearer)};
    is_known &= filter < 5;
    expected[at] = lines[row * (size + 1) + 1 + place] + guesses[filter % 5];
  }
  CHECK(unfilter_png({lines.data(), lines.size()}, size, step, {rows.data(), rows.size()}) ==
        is_known);
  CHECK(!is_known || rows == expected);
}

// Four bytes say how each side is sampled, and the rest are the pixels.
void fuzz_resample(uint8_t mode, Bytes data) {
  if (data.size <= 8) return;
  const auto sampling = [](const uint8_t* at) {
    return Sampling{at[0] % 64u, at[1] % 32u, at[2] / 7.0, at[3] * at[3] / 600.0};
  };
  const Sampling down = sampling(data.data), across = sampling(data.data + 4);
  if (!down.is_valid() || !across.is_valid()) return;
  kResamplingChecks[mode / 6 % 3]({data.data + 8, data.size - 8}, mode % 6 + 1, down, across);
}

// Changes one message deep inside, and mends the lengths around it. Plain changes seldom get in.
std::string mutated(const std::string& message, std::minstd_rand& random) {
  const Bytes bytes = bytes_of(message);
  std::vector<std::pair<const uint8_t*, Field>> nested;
  try {
    const uint8_t* start = bytes.begin();
    for (FieldReader fields(bytes, 0); !fields.is_done();) {
      const Field field = fields.next();
      if (field.tag % 8 == kDelimited) nested.emplace_back(start, field);
      start = field.content.end();
    }
  } catch (const Malformed&) {
  }
  if (nested.empty() || random() % 8 == 0) {
    std::string changed = message + std::string(32, '\0');
    auto* data = reinterpret_cast<uint8_t*>(changed.data());
    changed.resize(LLVMFuzzerMutate(data, message.size(), changed.size()));
    return changed;
  }
  const auto [start, field] = nested[random() % nested.size()];
  const std::string content = mutated(string_of(field.content), random);
  const uint8_t* kept = random() % 16 ? start : field.content.end();
  return std::string(bytes.begin(), kept) + plain_varint(field.tag) + plain_varint(content.size()) +
         content + std::string(field.content.end(), bytes.end());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr std::array targets = {fuzz_decode,  fuzz_varints, fuzz_frames, fuzz_headers,
                                  fuzz_padding, fuzz_hashes,  fuzz_png,    fuzz_resample};
  if (size < kPrefix) return 0;
  targets[data[0] % targets.size()](data[1], {data + kPrefix, size - kPrefix});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size < kPrefix || random() % 3 == 0) return LLVMFuzzerMutate(data, size, most);
  if (random() % 8 == 0) data[1] = static_cast<uint8_t>(random());
  const std::string changed = mutated({data + kPrefix, data + size}, random);
  return std::copy_n(changed.begin(), std::min(changed.size(), most - kPrefix), data + kPrefix) -
         data;
}

}  // namespace recordloom
