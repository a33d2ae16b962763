// The kernels against published values, literal bytes and plain models. Any failure aborts.
#include <random>

#include "checks.h"

namespace recordloom {
namespace {

using namespace std::string_literals;

std::string noise(size_t size) {
  static std::minstd_rand random;
  std::string text(size, '\0');
  for (char& byte : text) byte = static_cast<char>(random() >> 8);
  return text;
}

void test_crc() {
  // The catalogue's check value, and two of RFC 3720.
  CHECK(crc32c(bytes_of("123456789")) == 0xE3069283);
  CHECK(crc32c(bytes_of(std::string(32, '\0'))) == 0x8A9136AA);
  CHECK(crc32c(bytes_of(std::string(32, '\xFF'))) == 0x62A8AB43);
  // Past two rounds of the widest lanes.
  const std::string text = noise(6600);
  for (size_t size = 0; size < text.size(); ++size) {
    const uint32_t expected = bitwise_crc({bytes_of(text).data, size});
    for (size_t shift = 0; shift < 8; ++shift) {
      const std::string moved = std::string(shift, 'x') + text.substr(0, size);
      CHECK(crc32c({bytes_of(moved).data + shift, size}) == expected);
    }
  }
}

std::string hex_of(const Buffer<uint64_t>& ranks) {
  char digits[33];
  std::snprintf(digits, sizeof digits, "%016llx%016llx", 0ull + ranks[0], 0ull + ranks[1]);
  return digits;
}

void test_md5() {
  const std::pair<std::string, std::string> digests[] = {
      {"", "d41d8cd98f00b204e9800998ecf8427e"},
      {"abc", "900150983cd24fb0d6963f7d28e17f72"},
      {"message digest", "f96b697d7cb7938d525a2f31aaf161d0"},
      {std::string(55, 'x'), "04364420e25c512fd958a70738aa8f72"},
      {std::string(56, 'x'), "668a72d5ba17f08e62dabcafad6db14b"},
      {std::string(63, 'x'), "7dc2ca208106a2f703567bdff99d8981"},
      {std::string(64, 'x'), "c1bb4f81d892b2d57947682aeb252456"},
      {std::string(120, 'x'), "fb98667f98096de92620b64f46e1c5b5"},
  };
  for (const auto& [message, digest] : digests) {
    for (size_t cut = 0; cut <= message.size(); ++cut) {
      const Batch keys({message.substr(cut)});
      CHECK(hex_of(hash_keys(bytes_of(message.substr(0, cut)), keys.records())) == digest);
    }
  }
  CHECK(hex_of(hash_keys(bytes_of("train"), offsets_of({0}))) ==
        "9318f9213195ac5c50b1ddb3c7d5aacd");
  CHECK(hex_of(hash_keys(bytes_of("train"), offsets_of({INT64_MIN}))) ==
        "36bfe7ef69a66f7413a451a71fc687eb");
}

std::string packed(const Numbers& values) {
  const Numbers rows = {0, static_cast<int64_t>(values.size())};
  return strings_of(encode_varints({values.data()}, offsets_of(rows)))[0];
}

// With and without bytes after the run, which the wide path needs.
void check_unpacks(const std::string& run, const std::optional<Numbers>& expected) {
  for (const std::string& after : {""s, std::string(100, '\0'), std::string(100, '\xFF')}) {
    CHECK(kernel_varints(Batch({run, after}).bytes(), run.size()) == expected);
  }
}

void test_varints() {
  CHECK(packed({0, 1, 150, 16384}) == "\x00\x01\x96\x01\x80\x80\x01"s);
  CHECK(packed({-2}) == "\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01");
  check_unpacks("\x81\x80\x00"s, Numbers{1});
  check_unpacks(std::string(9, '\xFF') + '\x7F', Numbers{-1});
  check_unpacks(std::string(10, '\x80') + '\x01', {});
  check_unpacks(std::string(70, '\x80') + '\x01', {});
  check_unpacks("\x01\x80", {});
  std::mt19937_64 random;
  for (int bits = 1; bits <= 64; ++bits) {
    for (const size_t count : {0, 1, 7, 63, 64, 65, 300, bits % 16 ? 9 : 70000}) {
      Numbers values;
      std::string run;
      while (values.size() < count) {
        values.push_back(random() >> (64 - bits) >> (random() % 4 ? 0 : random() % 64));
        run += plain_varint(values.back());
      }
      CHECK(packed(values) == run);
      check_unpacks(run, values);
    }
  }
}

void test_utf8() {
  for (const char* text : {"", "\x7F", "\xC2\x80", "\xE0\xA0\x80", "\xED\x9F\xBF", "\xEE\x80\x80",
                           "\xF0\x90\x80\x80", "\xF4\x8F\xBF\xBF"}) {
    CHECK(is_utf8(bytes_of(text)));
  }
  for (const char* text : {"\x80", "\xC1\xBF", "\xC2", "\xC2z", "\xE0\x9F\xBF", "\xED\xA0\x80",
                           "\xED\xBF\xBF", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xFF"}) {
    CHECK(!is_utf8(bytes_of(text)));
  }
}

void test_frames() {
  // As TensorFlow writes the records "" and "abc".
  const std::string file =
      "\x00\x00\x00\x00\x00\x00\x00\x00\x29\x03\x98\x07\xD8\xEA\x82\xA2\x03\x00\x00\x00"
      "\x00\x00\x00\x00\xB0\x99\x49\x0E\x61\x62\x63\x6E\x57\xF1\x21"s;
  CHECK(string_of(join_records(Batch({"", "abc"}).records(), true).data.view()) == file);
  CHECK(numbers_of(scan_frames(bytes_of(file), 3)) == Numbers{0, 16, 35});
  CHECK(numbers_of(scan_frames(bytes_of(file), 2)) == Numbers{0, 16});
  CHECK(numbers_of(find_headers(bytes_of(std::string(20, '\0') + file))) == Numbers{20, 36});
  for (size_t at = 0; at < file.size(); ++at) {
    std::string damaged = file;
    damaged[at] ^= 1;
    const Numbers intact = at < 16 ? Numbers{0} : Numbers{0, 16};
    CHECK(numbers_of(scan_frames(bytes_of(damaged), 99)) == intact);
    CHECK(numbers_of(scan_frames(bytes_of(file.substr(0, at)), 99)) == intact);
  }
}

void test_records() {
  // As protobuf writes {"b": ["hi", ""], "f": [1.5], "i": [1, 300]}, and the list "s": [[7], []].
  const std::string context =
      "\x0A\x2C\x0A\x0D\x0A\x01\x62\x12\x08\x0A\x06\x0A\x02\x68\x69\x0A\x00\x0A\x0D\x0A"
      "\x01\x66\x12\x08\x12\x06\x0A\x04\x00\x00\xC0\x3F\x0A\x0C\x0A\x01\x69\x12\x07\x1A"
      "\x05\x0A\x03\x01\xAC\x02"s;
  const std::string lists =
      "\x12\x12\x0A\x10\x0A\x01\x73\x12\x0B\x0A\x05\x1A\x03\x0A\x01\x07\x0A\x02\x1A\x00"s;
  const Strings records = {context + lists, "\x0A\x00\x12\x00"s};
  const Batch batch(records);
  const Kinds kinds = {{{{"b", kBytes}, {"f", kFloat}, {"i", kInt64}}, {{"s", kInt64}}}};
  const Decoded result = decoded(batch, kinds, {true, true, true, SIZE_MAX});
  CHECK(!result.fault);
  const Column& strings = result.context.columns[0].column;
  CHECK(string_of(strings.values.view()) == "hi");
  CHECK(numbers_of(strings.string_stops) == Numbers{0, 2, 2});
  CHECK(string_of(strings.index.present.view()) == "\x01\x00"s);
  CHECK(load<float>(result.context.columns[1].column.values.data()) == 1.5);
  CHECK(load<int64_t>(result.context.columns[2].column.values.data() + 8) == 300);
  CHECK(numbers_of(result.lists.columns[0].steps.offsets) == Numbers{0, 2, 2});
  CHECK(numbers_of(result.lists.columns[0].column.index.offsets) == Numbers{0, 1, 1});
  CHECK(Reencoder()(result, 2, true) == records);

  const auto fault_of = [&](const std::string& record, const Kinds& declared, size_t most_keys) {
    const Fault fault =
        decoded(Batch({"", record}), declared, {false, true, true, most_keys}).fault;
    CHECK(fault.row == 1);
    return fault.code;
  };
  for (size_t size = 1; size < context.size(); ++size) {
    CHECK(fault_of(context.substr(0, size), kinds, 9) == Fault::kMalformed);
  }
  CHECK(fault_of(context, {{{{"b", kFloat}}, {}}}, 9) == Fault::kWrongKind);
  CHECK(fault_of(context, {}, 9) == Fault::kUndeclared);
  CHECK(fault_of(context, {}, 2) == Fault::kTooManyKeys);
}

void test_padding() {
  std::string dense(12, '.');
  const auto spread = [&](const Numbers& rows, const Numbers& places) {
    const Span<uint8_t> out{reinterpret_cast<uint8_t*>(dense.data()), dense.size()};
    return spread_rows(bytes_of("aabbcc"), offsets_of(rows), offsets_of(places), 2, out);
  };
  CHECK(spread({0, 1, 1, 3}, {0, 2, 4}) && dense == "aa......bbcc");
  CHECK(!spread({0, 4}, {0}) && !spread({0, 3}, {4}) && !spread({1, 0}, {0}));
  CHECK(!spread({0, 1}, {-1}) && !spread({-1, 1}, {0}));
}

void test_resampling() {
  using Line = std::vector<uint8_t>;
  const Sampling one{1, 1, 0, 1};
  const auto check = [&](const Line& line, const Sampling& sampling, const Line& expected) {
    CHECK(resampled(line, one, sampling) == expected && resampled(line, sampling, one) == expected);
  };
  // Doubling weighs neighbours 3:1. Halving weighs them 1:3:3:1, less what is past an edge.
  check({0, 100, 255}, {3, 6, 0, 0.5}, {0, 25, 75, 139, 216, 255});
  check({0, 70, 140, 60, 250, 10}, {6, 3, 0, 2}, {50, 115, 120});
  check({9, 8, 7, 6}, {4, 2, 1, 1}, {8, 7});
  check({0, 1, 255}, {3, 2, 0.5, 1}, {1, 128});
  CHECK(resampled<uint16_t>({65535, 0, 65535, 3}, one, {2, 1, 0, 2}) ==
        std::vector<uint16_t>{65535, 2});
  CHECK(resampled<float>({-1, 0, 0, 0.5}, {2, 1, 0, 2}, {2, 1, 0, 2}) == std::vector{-0.125f});
  for (const Sampling& outside :
       {Sampling{4, 0, 0, 1}, {4, 5, 0, 1}, {4, 1, 3.5, 1}, {4, 1, -1, 1}, {4, 1, 0, NAN}}) {
    CHECK(!outside.is_valid());
  }
  // Rows and channels are summed four at a time.
  const std::string samples = noise(1009);
  for (size_t channels = 1; channels <= 9; ++channels) {
    for (size_t made = 1; made <= 9; ++made) {
      for (const auto check_type : kResamplingChecks) {
        check_type(bytes_of(samples), channels, {7, made, 0, 7.0 / made}, {40, made, 2.25, 3.7});
      }
    }
  }
}

// Blocks that are kept for reuse are never given out twice.
void test_blocks() {
  for (int round = 0; round < 3; ++round) {
    std::vector<Buffer<uint8_t>> held(40);
    for (size_t at = 0; at < held.size(); ++at) held[at].fill(30000 + 2000 * at, at);
    for (size_t at = 0; at < held.size(); ++at) {
      CHECK(string_of(held[at].view()) == std::string(30000 + 2000 * at, at));
    }
  }
}

}  // namespace
}  // namespace recordloom

int main() {
  using namespace recordloom;
  for (const auto test : {test_crc, test_md5, test_varints, test_utf8, test_frames, test_records,
                          test_padding, test_resampling, test_blocks}) {
    test();
  }
  std::printf("passed (CRC instruction: %d, wide varints: %d)\n", has_crc_instruction(),
              has_fast_bit_gather());
}
