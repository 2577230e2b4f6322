// Packed tables against vectors from FBGEMM's inference operators.
#include <numeric>

#include "golden/vectors.h"
#include "shoal/layers/quantized/table_batch.h"
#include "support/numbers.h"
#include "support/packed_calls.h"

namespace shoal::testing {
namespace {

Index whole(const Vectors& vectors, const char* name) {
  return static_cast<Index>(vectors.number(name));
}

RowCoding coding_of(const Vectors& vectors, Index format, Index dim) {
  return {static_cast<std::int32_t>(dim),
          static_cast<Precision>(format),
          {static_cast<std::uint8_t>(whole(vectors, "fp8_exponent_bits")),
           static_cast<std::uint8_t>(whole(vectors, "fp8_exponent_bias"))}};
}

// Packs the table, and expects the stored bytes.
void fill(PackedTable& table, Device& device, const Vectors& vectors, const std::string& suffix) {
  const PackedView& view = table.view();
  table.write(0, pack_rows(view.coding, vectors.floats("table" + suffix)));
  const std::vector<std::uint8_t> stored =
      download(device, reinterpret_cast<const std::uint8_t*>(view.data), view.rows * view.stride);
  EXPECT_EQ(std::vector<Index>(stored.begin(), stored.end()), vectors.integers("packed" + suffix));
}

// PyTorch has the codes first, and then the scale and the bias, which for int8 are floats.
void expect_prepacked(const RowCoding& coding, const Vectors& vectors) {
  const std::vector<std::byte> ours = pack_rows(coding, vectors.floats("table"));
  const std::vector<Index> numbers = vectors.integers("prepack");
  const Index width = vectors.shape("prepack").back();
  const Index codes = coding.bytes() - header_bytes(coding.precision);
  for (Index row = 0; row < vectors.shape("prepack").front(); ++row) {
    std::vector<std::byte> theirs(width);
    std::ranges::transform(std::span(numbers).subspan(row * width, width), theirs.begin(),
                           [](Index byte) { return static_cast<std::byte>(byte); });
    const std::byte* mine = &ours[row * coding.bytes()];
    EXPECT_TRUE(std::equal(theirs.begin(), theirs.begin() + codes, mine + header_bytes(coding.precision)));
    for (const Index part : {0, 1}) {
      const std::byte* pair = &theirs[codes];
      EXPECT_EQ(RowCoding::read<std::uint16_t>(mine, part), coding.precision == Precision::int8
                                                                ? to_fp16(RowCoding::read<float>(pair, part))
                                                                : RowCoding::read<std::uint16_t>(pair, part));
    }
  }
}

void expect_packing(Device& device, const Vectors& vectors, bool tuned) {
  const RowCoding coding = coding_of(vectors, whole(vectors, "format"), whole(vectors, "dim"));
  const Index rows = vectors.shape("table").front();
  PackedTable table(device, coding, rows, whole(vectors, "row_alignment"));
  fill(table, device, vectors, "");
  const Array<float> out(device, rows * coding.dim);
  const BagLookup all{.table = table.view(),
                      .bags = rows,
                      .out = reinterpret_cast<std::byte*>(out.data()),
                      .pitch = coding.dim * size_of(OutputType::fp32)};
  look_up_bags(device, {&all, 1}, tuned);
  const std::vector<float> got = out.to_host();
  const std::vector<float> want = vectors.floats("expected");
  for (Index first = 0; first < count_of(want); first += coding.dim) {
    EXPECT_TRUE(is_close(std::vector(&got[first], &got[first] + coding.dim),
                         std::vector(&want[first], &want[first] + coding.dim), vectors.number("rtol")))
        << "row " << first / coding.dim;
  }
  if (vectors.has("prepack")) {
    expect_prepacked(coding, vectors);
  }
  if (vectors.has("all_codes_decoded")) {
    const std::vector<float> values = vectors.floats("all_codes_decoded");
    for (std::uint32_t code = 0; code < values.size(); ++code) {
      EXPECT_EQ(bit_cast<std::uint32_t>(coding.fp8.decode(code)), bit_cast<std::uint32_t>(values[code]));
    }
  }
}

// One feature's stored rows for some positions, as a lookup finds them.
std::vector<Index> rows_found(Device& device, const PackedView& table, const std::vector<Index>& indices,
                              BoundsCheck check) {
  std::vector<float> numbers(table.rows);
  std::iota(numbers.begin(), numbers.end(), 1.0F);
  const Array<float> numbered(device, numbers);
  const Array<Index> list(device, indices);
  const Array<float> out(device, list.size());
  const BagLookup lookup{.table = {reinterpret_cast<const std::byte*>(numbered.data()),
                                   table.rows,
                                   sizeof(float),
                                   table.original_rows,
                                   {1},
                                   table.remap},
                         .indices = IndexList::of(list.data()),
                         .bags = list.size(),
                         .out = reinterpret_cast<std::byte*>(out.data()),
                         .pitch = sizeof(float),
                         .check = check};
  look_up_bags(device, {&lookup, 1}, false);
  std::vector<Index> rows;
  std::ranges::transform(out.to_host(), std::back_inserter(rows),
                         [](float number) { return static_cast<Index>(number) - 1; });
  return rows;
}

// With offsets that are sound.
void expect_rows_found(Device& device, TableBatch& tables, const std::vector<Index>& features,
                       const HostCall& call, const std::vector<Index>& want) {
  const Index samples = (count_of(call.offsets) - 1) / count_of(features);
  for (Index feature = 0; feature < count_of(features); ++feature) {
    const auto part = [&](const std::vector<Index>& all) {
      return std::vector(all.begin() + call.offsets[feature * samples],
                         all.begin() + call.offsets[(feature + 1) * samples]);
    };
    EXPECT_EQ(rows_found(device, tables.table(features[feature]).view(), part(call.indices), {true}),
              part(want));
  }
}

HostCall call_of(const Vectors& vectors) {
  return {vectors.integers("indices"), vectors.integers("offsets"),
          vectors.has("weights") ? vectors.floats("weights") : std::vector<float>(),
          vectors.element_bytes("indices") == 8};
}

void expect_lookup(Device& device, const Vectors& vectors, bool tuned, TableBatch::Placement placement,
                   Remap::Kind remap) {
  TableBatch::Settings settings{.feature_tables = vectors.integers("feature_table"),
                                .pooling = static_cast<Pooling>(whole(vectors, "pooling")),
                                .output = static_cast<OutputType>(whole(vectors, "output_dtype")),
                                .bounds = static_cast<BoundsMode>(whole(vectors, "bounds_mode")),
                                .row_alignment = whole(vectors, "row_alignment"),
                                .tuned = tuned};
  for (Index table = 0; table < whole(vectors, "num_tables"); ++table) {
    settings.tables.push_back(
        {coding_of(vectors, vectors.integers("formats")[table], vectors.integers("dims")[table]),
         vectors.shape(fmt::format("table_{}", table)).front(), placement});
  }
  TableBatch tables(device, settings);
  for (Index table = 0; table < count_of(settings.tables); ++table) {
    fill(tables.table(table), device, vectors, fmt::format("_{}", table));
    if (const std::string name = fmt::format("remap_{}", table); vectors.has(name)) {
      tables.prune(table, vectors.integers(name), remap);
    }
  }
  const HostCall call = call_of(vectors);
  if (whole(vectors, "expect_error") != 0) {
    EXPECT_THROW(look_up(device, tables, settings, call), InputError);
    return;
  }
  const std::vector<float> got = look_up(device, tables, settings, call);
  const std::vector<float> want = vectors.floats("expected");
  ASSERT_EQ(got.size(), want.size());
  for (std::size_t i = 0; i < want.size(); ++i) {
    ASSERT_NEAR(got[i], want[i], vectors.number("atol") + vectors.number("rtol") * std::abs(want[i]))
        << "element " << i;
  }
  EXPECT_EQ(tables.warnings().count, whole(vectors, "warnings"));
  if (vectors.has("final_indices")) {
    expect_rows_found(device, tables, settings.feature_tables, call, vectors.integers("final_indices"));
  }
}

void expect_bounds_check(Device& device, const Vectors& vectors, bool tuned) {
  TableBatch::Settings settings{.output = OutputType::fp32,
                                .bounds = static_cast<BoundsMode>(whole(vectors, "bounds_mode")),
                                .tuned = tuned};
  for (const Index rows : vectors.integers("rows")) {
    settings.feature_tables.push_back(count_of(settings.tables));
    settings.tables.push_back({{1}, rows});
  }
  TableBatch tables(device, settings);
  HostCall call = call_of(vectors);
  if (whole(vectors, "expect_error") != 0) {
    EXPECT_THROW(look_up(device, tables, settings, call), InputError);
    return;
  }
  look_up(device, tables, settings, call);
  EXPECT_EQ(tables.warnings().count, whole(vectors, "warnings"));

  const Array<Index> offsets(device, call.offsets);
  OffsetRepair repair(device);
  const IndexList repaired =
      repair.repair(IndexList::of(offsets.data()), offsets.size() - 1, count_of(call.indices), nullptr);
  call.offsets = download(device, static_cast<const Index*>(repaired.data), offsets.size());
  ASSERT_EQ(call.offsets, vectors.integers("expected_offsets"));
  expect_rows_found(device, tables, settings.feature_tables, call, vectors.integers("expected_indices"));
}

void expect_hash_map(Device& device, const Vectors& vectors) {
  const std::vector<Index> row_of_key = vectors.integers("remap");
  const bool is_wide = whole(vectors, "index_bits") == 64;
  const Remap remap = Remap::of_pruned(device, row_of_key, Remap::Kind::hash, is_wide);
  const Remap::View& view = remap.view();
  ASSERT_EQ(view.size, whole(vectors, "capacity"));
  const std::vector<std::byte> bytes =
      download(device, static_cast<const std::byte*>(view.entries.data), view.size * (is_wide ? 16 : 8));
  const std::vector<Index> slots = vectors.integers("slots");
  for (Index i = 0; i < count_of(slots); ++i) {
    ASSERT_EQ((IndexList{bytes.data(), is_wide}[i]), slots[i]) << "word " << i;
  }
  EXPECT_EQ(rows_found(device, {.rows = std::ranges::max(row_of_key) + 1, .remap = view},
                       vectors.integers("indices"), {}),
            vectors.integers("expected"));
}

using GoldenQuantized = GoldenTest;

TEST_P(GoldenQuantized, MatchesFbgemm) {
  using Placement = TableBatch::Placement;
  for_each_case("quantized.h5", [](const Vectors& vectors, bool tuned) {
    const Index kind = whole(vectors, "kind");
    if (kind == 0) {
      expect_packing(device(), vectors, tuned);
    } else if (kind == 2) {
      expect_bounds_check(device(), vectors, tuned);
    } else if (kind == 3) {
      expect_hash_map(device(), vectors);
    } else {
      ASSERT_EQ(kind, 1);
      for (const Placement placement : {Placement::device, Placement::host, Placement::cached}) {
        expect_lookup(device(), vectors, tuned, placement, Remap::Kind::array);
        expect_lookup(device(), vectors, tuned, placement, Remap::Kind::hash);
      }
    }
  });
}

SHOAL_ON_EACH_DEVICE(GoldenQuantized);

}  // namespace
}  // namespace shoal::testing
