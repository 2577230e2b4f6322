#include "shoal/engine/serving/served_model.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/layers/loss/retrieval_head.h"

namespace shoal {
namespace {

constexpr Index kMostUnitFloats = Index{1} << 26;

// Kernels need four bytes. A GPU reads rows faster on 16, which is worth an eighth more memory.
Index alignment_for(const Device& device, const StoredTable& table) {
  return device.is_cuda() && round_up(table.row_bytes, 16) <= table.row_bytes * 9 / 8 ? 16 : 4;
}

bool fits(const Device& device, const std::vector<StoredTable>& tables) {
  constexpr Index kMostRemapBytes = 32;
  Index bytes = 0;
  for (const StoredTable& table : tables) {
    bytes += table.rows * (round_up(table.row_bytes, alignment_for(device, table)) + kMostRemapBytes);
  }
  return bytes <= device.total_memory() / 4 * 3;
}

}  // namespace

RowCoding coding_of(const StoredTable& table, const std::string& file) {
  const std::optional<Precision> precision = precision_numbered(table.precision);
  const auto within = [](Index value, Index most) {
    return value >= 1 && value <= most;
  };
  if (precision && within(table.dim, PackedTable::kMostDim) &&
      within(table.fp8_exponent_bits, Fp8::kMostExponentBits) &&
      within(table.fp8_exponent_bias, Fp8::kMostBias)) {
    const RowCoding coding{static_cast<std::int32_t>(table.dim),
                           *precision,
                           {static_cast<std::uint8_t>(table.fp8_exponent_bits),
                            static_cast<std::uint8_t>(table.fp8_exponent_bias)}};
    if (coding.fills_whole_bytes() && coding.bytes() == table.row_bytes) {
      return coding;
    }
  }
  refuse("{}: table '{}' is damaged: its attributes do not describe rows of {} bytes", file, table.name,
         table.row_bytes);
}

ServedTable::ServedTable(Device& device, const ModelReader& file, const StoredTable& stored,
                         PackedTable::Home home, bool is_ranked)
    : packed(device, coding_of(stored, file.name()), stored.rows, alignment_for(device, stored), home),
      ids(device),
      units(device) {
  file.read_rows(stored,
                 [this](Index first, std::span<const std::byte> piece) { packed.write(first, piece); });
  const std::vector<Id> keys = file.ids(stored);
  packed.set_remap(Remap::of_ids(device, keys));
  if (!is_ranked) {
    return;
  }
  require(rows() <= std::numeric_limits<std::int32_t>::max(),
          "{}: table '{}' has more than the limit of 2^31 items to rank", file.name(), stored.name);
  ids.assign(keys);
  names = file.names(stored);
  if (rows() * padded(dim()) <= kMostUnitFloats) {
    decode(device, nullptr, 0, units.resize(rows(), dim()));
    make_unit_rows(device, units.view(), nullptr, units.view());
  }
}

void ServedTable::decode(Device& device, const std::int32_t* numbers, Index first, const Tensor& to) const {
  const PackedView& whole = packed.view();
  const BagLookup lookup{
      .table = {whole.data + first * whole.stride, whole.rows - first, whole.stride, 0, whole.coding},
      .indices = IndexList::of(numbers),
      .bags = to.rows,
      .out = static_cast<std::byte*>(to.data),
      .pitch = to.stride * size_of(to.type)};
  look_up_bags(device, {&lookup, 1});
}

ServedModel::ServedModel(Device& device, const std::filesystem::path& path,
                         const std::vector<std::string>& assignments, Index cache_rows)
    : ServedModel(device, ModelReader(path), assignments, cache_rows) {}

ServedModel::ServedModel(Device& device, const ModelReader& file, const std::vector<std::string>& assignments,
                         Index cache_rows)
    : name_(file.name()),
      step_(file.step()),
      description_(file.description(), name_, assignments, file.sides()),
      dense_(file.dense()) {
  const bool is_cached = device.is_cuda() && (cache_rows > 0 || !fits(device, file.tables()));
  const ModelOutput& first = description_.outputs().front();
  std::vector<PackedTable*> packed;
  for (const StoredTable& stored : file.tables()) {
    const bool is_ranked = first.kind == ModelOutput::Kind::top_items && first.items == stored.name;
    const auto home = is_cached ? PackedTable::Home::host : PackedTable::Home::device;
    packed.push_back(
        &tables_.try_emplace(stored.name, device, file, stored, home, is_ranked).first->second.packed);
  }
  if (is_cached && !packed.empty()) {
    cache_ = std::make_unique<PackedCache>(device, packed, PackedCache::Settings{cache_rows});
  }
  device.synchronize();
}

TableWidths ServedModel::widths() const {
  TableWidths widths;
  for (const auto& [name, table] : tables_) {
    widths[name] = table.dim();
  }
  return widths;
}

const ServedTable& ServedModel::table(const std::string& name) const {
  const auto found = tables_.find(name);
  require(found != tables_.end(), "{}: the model is damaged: it has no table '{}'", name_, name);
  return found->second;
}

const std::vector<float>& ServedModel::values_of(const Parameter& parameter) const {
  const auto found = std::ranges::find(dense_, parameter.name, &DenseRecord::name);
  require(found != dense_.end() && found->shape == parameter.shape,
          "{}: there is no parameter '{}' of the shape that its layer needs; the model is damaged, or --set "
          "has changed the width of a column",
          name_, parameter.name);
  return found->values;
}

}  // namespace shoal
