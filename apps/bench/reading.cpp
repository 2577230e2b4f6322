#include "shoal/bench/reading.h"

#include <cmath>
#include <ctime>

#include "shoal/bench/criteo_files.h"
#include "shoal/bench/temporary_folder.h"
#include "shoal/engine/row_data.h"
#include "shoal/io/column_options.h"
#include "shoal/io/stream/batch_stream.h"

namespace shoal {
namespace {

constexpr Index kRows = Index{1} << 20;
constexpr Index kGroupRows = Index{1} << 16;
constexpr Index kBatchSize = 8192;
constexpr Index kWindow = Index{1} << 18;
constexpr int kEpochs = 5;

constexpr std::string_view kColumns = R"(
label = { type = "label", from = "1" }
counts = { type = "number", from = ["2..14"], log1p = true, standardize = true }
categories = { type = "id", from = ["15..40"] }
)";

std::string made_up_rows(Communicator& ranks, ReadingCase which, const std::string& folder) {
  std::string path = folder + "/rows";
  on_first_rank(ranks, [&] {
    if (which == ReadingCase::tsv) {
      write_criteo_tsv(path, kRows);
    } else {
      write_criteo_parquet(path, kRows, kGroupRows);
    }
  });
  return path;
}

double sum_over(Communicator& ranks, double value) {
  ranks.all_reduce(&value, 1, DType::f64, Reduction::sum);
  return value;
}

}  // namespace

BenchmarkResult time_reading(Context& context, ReadingCase which, const std::string& data) {
  Communicator& ranks = context.ranks();
  Device& device = context.device();
  const TemporaryFolder folder(ranks);
  const std::string path = data.empty() ? made_up_rows(ranks, which, folder.path()) : data;
  Options options = Options::from_text(fmt::format("[columns]{}", kColumns), "the benchmark");
  const RowFormat format = read_row_format(options);
  Readers readers(ranks, {usual_read_threads(device), folder.path()}, context.data_group().nodes());

  std::shared_ptr<const RowFiles> files;
  const double first_pass_ms =
      time_ms(device, [&] { files = std::make_shared<const RowFiles>(readers, std::vector{path}, format); });
  const auto finisher =
      std::make_shared<const RowFinisher>(format, files->statistics(readers, files->rows()));
  BatchStream stream(readers, device,
                     {files, finisher, {0, files->rows()}, kBatchSize, 1, Shuffle{kWindow, RandomKey(1)}});

  // An epoch before and one after those that are timed keep as much read ahead at their end as at their
  // start.
  const Index batches = ceil_div(files->rows(), kBatchSize);
  stream.start({}, (kEpochs + 2) * batches);
  const auto read_epoch = [&] {
    for (Index step = 0; step < batches; ++step) {
      stream.next(step);
    }
  };
  read_epoch();
  BenchmarkResult result;
  const std::clock_t clock_before = std::clock();
  double seconds = 0;
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    result.milliseconds.push_back(time_ms(device, read_epoch));
    seconds += result.milliseconds.back() / 1000;
  }
  const double core_seconds =
      sum_over(ranks, static_cast<double>(std::clock() - clock_before) / CLOCKS_PER_SEC);
  stream.start({}, 0);

  const auto rows = static_cast<double>(files->rows());
  const double bytes = sum_over(ranks, static_cast<double>(files->first_pass_bytes()));
  result.peak_bytes = device.peak_bytes();
  result.floor_ms = floor_ms(device, DType::f32, {bytes, 0});
  const double row_rate = std::round(kEpochs * rows / seconds);
  const double megabyte_rate = std::round(kEpochs * bytes / seconds / 1e6);
  result.remark = fmt::format("; {:.2f} million rows/s and {} MB/s, threads: {}", row_rate / 1e6,
                              megabyte_rate, readers.threads());
  result.details = {{"rows_per_second", row_rate},
                    {"megabytes_per_second", megabyte_rate},
                    {"rows_per_core_second", std::round(kEpochs * rows / core_seconds)},
                    {"threads", static_cast<double>(readers.threads())},
                    {"first_pass_ms", first_pass_ms}};
  return result;
}

}  // namespace shoal
