#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "operands.h"
#include "operations.h"
#include "shoal/framework/interruption.h"
#include "shoal/layers/quantized/table_batch.h"

namespace shoal::python {
namespace {

constexpr Index kAny = Borrowed::kAny;

// Rows are coded on the host, so those of a GPU pass through it a block at a time.
void for_blocks(Index rows, Index dim, const std::function<void(Index first, Index count)>& work) {
  constexpr Index kBlockElements = Index{1} << 22;
  const Index block = ceil_div(kBlockElements, dim);
  for (Index first = 0; first < rows; first += block) {
    check_interruption();
    work(first, std::min(block, rows - first));
  }
}

// A coding without a width.
RowCoding format_of(const std::string& precision, Index exponent_bits, Index exponent_bias) {
  const std::optional<Precision> named = precision_named(precision);
  if (!named) {
    fail("no precision is named '{}'", precision);
  }
  require(exponent_bits >= 1 && exponent_bits <= Fp8::kMostExponentBits,
          "fp8_exponent_bits: expected 1 to {}, found {}", Fp8::kMostExponentBits, exponent_bits);
  require(exponent_bias >= 1 && exponent_bias <= Fp8::kMostBias,
          "fp8_exponent_bias: expected 1 to {}, found {}", Fp8::kMostBias, exponent_bias);
  return {0, *named, {static_cast<std::uint8_t>(exponent_bits), static_cast<std::uint8_t>(exponent_bias)}};
}

// Packed rows without padding.
class PackedRows {
 public:
  PackedRows(nb::handle array, const std::string& name, const RowCoding& format, const Site& site)
      : bytes_(array, name, site), coding_(format) {
    const Index bytes = bytes_.expect_type({"uint8"}).expect_shape({kAny, kAny}).shape().back();
    const Index code_bytes = std::min(bytes - header_bytes(format.precision), 8 * PackedTable::kMostDim);
    coding_.dim = static_cast<std::int32_t>(8 * code_bytes / bits_of(format.precision));
    require(coding_.dim >= 1 && coding_.dim <= PackedTable::kMostDim && coding_.bytes() == bytes,
            "{}: no row of {} has {} bytes", name, name_of(format.precision), bytes);
  }

  const RowCoding& coding() const { return coding_; }
  Index rows() const { return bytes_.shape().front(); }

  std::vector<std::byte> read(Device& device, Index first, Index count) const {
    return download(device, bytes_.data<std::byte>() + first * coding_.bytes(), count * coding_.bytes());
  }

 private:
  Borrowed bytes_;
  RowCoding coding_;
};

Index packed_dim(nb::handle rows, const RowCoding& format) {
  return PackedRows(rows, "rows", format, site_of_own(gpu_of(rows, "rows"))).coding().dim;
}

std::vector<std::byte> encode(const RowCoding& coding, std::span<const float> values, Index first_row) {
  const Index rows = count_of(values) / coding.dim;
  std::vector<std::byte> packed(rows * coding.bytes());
  for (Index row = 0; row < rows; ++row) {
    try {
      coding.encode(values.subspan(row * coding.dim, coding.dim), &packed[row * coding.bytes()]);
    } catch (const InputError& error) {
      refuse("values: in row {}, {}", first_row + row, error.what());
    }
  }
  return packed;
}

nb::tuple quantize(nb::handle array, RowCoding coding, nb::handle make) {
  const Site& site = site_of_own(gpu_of(array, "values"));
  const Borrowed borrowed = borrow_matrix(array, "values", site);
  const Tensor values = borrowed.matrix();
  coding.dim = static_cast<std::int32_t>(values.cols);
  require(coding.fills_whole_bytes(), "values: {} columns of {} do not fill whole bytes", values.cols,
          name_of(coding.precision));
  ResultMaker results(make, site);
  auto* packed = results.add({values.rows, coding.bytes()}, "uint8").data<std::byte>();
  run_alone(site, [&] {
    for_blocks(values.rows, coding.dim, [&](Index first, Index count) {
      const std::vector<float> block = read_tensor(site.device(), values.slice(first, count));
      upload<std::byte>(site.device(), packed + first * coding.bytes(), encode(coding, block, first));
    });
  });
  return results.all();
}

nb::tuple dequantize(nb::handle array, const RowCoding& format, nb::handle make) {
  const Site& site = site_of_own(gpu_of(array, "rows"));
  const PackedRows packed(array, "rows", format, site);
  const RowCoding& coding = packed.coding();
  ResultMaker results(make, site);
  auto* values = results.add({packed.rows(), coding.dim}, "float32").data<float>();
  run_alone(site, [&] {
    for_blocks(packed.rows(), coding.dim, [&](Index first, Index count) {
      const std::vector<std::byte> block = packed.read(site.device(), first, count);
      std::vector<float> decoded;
      decoded.reserve(count * coding.dim);
      for (Index row = 0; row < count; ++row) {
        for (Index column = 0; column < coding.dim; ++column) {
          decoded.push_back(coding.decode(&block[row * coding.bytes()], column));
        }
      }
      upload<float>(site.device(), values + first * coding.dim, decoded);
    });
  });
  return results.all();
}

IndexList index_list(const Borrowed& array) {
  array.expect_type({"int32", "int64"}).expect_shape({kAny});
  return {array.data<void>(), array.type() == "int64"};
}

// Tables that stay on the device between calls.
class Lookup {
 public:
  // The first three have an entry for each table.
  Lookup(const nb::list& rows, const std::vector<RowCoding>& formats, const nb::list& remaps,
         const std::vector<Index>& feature_tables, const std::string& pooling, std::string type,
         bool hashes_remaps)
      : batch_(site_of_own(gpu_of(rows[0], "tables[0]"))), type_(std::move(type)) {
    static const std::map<std::string, Pooling> kPoolings{
        {"sum", Pooling::sum}, {"mean", Pooling::mean}, {"none", Pooling::none}};
    static const std::map<std::string, OutputType> kTypes{
        {"float32", OutputType::fp32}, {"float16", OutputType::fp16}, {"bfloat16", OutputType::bf16}};
    settings_ = {.feature_tables = feature_tables,
                 .pooling = kPoolings.at(pooling),
                 .output = kTypes.at(type_),
                 .bounds = BoundsMode::warning};

    const Site& site = batch_.site();
    std::vector<PackedRows> tables;
    std::vector<std::optional<Borrowed>> pruned;
    for (std::size_t table = 0; table < formats.size(); ++table) {
      const std::string name = fmt::format("tables[{}]", table);
      const PackedRows& packed = tables.emplace_back(rows[table], name, formats[table], site);
      require(packed.rows() >= 1, "{}: expected at least one row", name);
      settings_.tables.push_back({packed.coding(), packed.rows()});
      pruned.push_back(borrow_if_given(remaps[table], name + ".remap", site, Borrowed::Reach::site_or_host));
      if (pruned.back()) {
        pruned.back()->expect_type({"int32", "int64"}).expect_shape({kAny});
      }
    }
    run_alone(site, [&] {
      batch_.emplace(site.device(), settings_);
      for (Index table = 0; table < count_of(tables); ++table) {
        fill(table, tables[table]);
        if (pruned[table]) {
          prune(table, *pruned[table], hashes_remaps ? Remap::Kind::hash : Remap::Kind::array);
        }
      }
    });
  }

  // The result, how many offsets and indices were repaired, and a description of the first.
  nb::tuple look_up(nb::handle indices_array, nb::handle offsets_array, nb::handle weights_array,
                    nb::handle make) const {
    const Site& site = batch_.site();
    const Borrowed indices(indices_array, "indices", site);
    const Borrowed offsets(offsets_array, "offsets", site);
    const std::optional<Borrowed> weights = borrow_if_given(weights_array, "weights", site);
    TableBatch::Call call{index_list(indices), indices.size(), index_list(offsets), offsets.size()};
    if (weights) {
      weights->expect_type({"float32"}).expect_shape({indices.size()});
      call.weights = std::span(weights->data<const float>(), weights->size());
    }
    const Index features = count_of(settings_.feature_tables);
    const Index bags = offsets.size() - 1;
    require(bags >= 0 && bags % features == 0,
            "offsets: expected one for each sample of each of {} features and one more, found {}", features,
            offsets.size());

    const Index rows = settings_.pooling == Pooling::none ? indices.size() : bags / features;
    ResultMaker results(make, site);
    const Borrowed out = results.add({rows, batch_->output_pitch() / size_of(settings_.output)}, type_);
    TableBatch::Warnings repairs;
    run_alone(site, [&] {
      batch_->look_up(call, out.data<void>());
      repairs = batch_->warnings();
    });
    return nb::make_tuple(results.all()[0], repairs.count, repairs.first);
  }

 private:
  void fill(Index table, const PackedRows& packed) {
    for_blocks(packed.rows(), packed.coding().dim, [&](Index first, Index count) {
      batch_->write_rows(table, first, packed.read(batch_.site().device(), first, count));
    });
  }

  void prune(Index table, const Borrowed& remap, Remap::Kind kind) {
    const std::vector<Index> rows = read_integers(batch_.site().device(), remap);
    require(!rows.empty(), "{}: expected an entry for each original row, found none", remap.name());
    const Index least = std::ranges::min(rows);
    require(least >= kNoRow, "{}: expected numbers of rows or -1, found {}", remap.name(), least);
    batch_->prune(table, rows, kind);
  }

  OnSite<TableBatch> batch_;
  std::string type_;
  TableBatch::Settings settings_;
};

}  // namespace

void bind_quantized(nb::module_& module) {
  using nb::arg;
  nb::class_<RowCoding>(module, "RowFormat").def_static("of", &format_of);
  module.def("precision_names", &precision_names);
  module.def("packed_dim", &packed_dim);
  module.def("quantize", &quantize);
  module.def("dequantize", &dequantize);
  nb::class_<Lookup>(module, "QuantizedLookup")
      .def(nb::init<const nb::list&, const std::vector<RowCoding>&, const nb::list&,
                    const std::vector<Index>&, const std::string&, std::string, bool>())
      .def("look_up", &Lookup::look_up, arg("indices"), arg("offsets"), arg("weights").none(), arg("make"));
}

}  // namespace shoal::python
