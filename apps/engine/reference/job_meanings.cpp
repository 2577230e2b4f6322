#include "shoal/engine/reference/key_entry.h"
#include "shoal/engine/reference/meanings.h"

namespace shoal::reference {
namespace {

SectionMeaning top_level() {
  return {"",
          "These stand before the first table.",
          {
              {"seed", "decides first values, sample order, dropout, negatives and the order of tied events"},
              {"kernels", R"(`"reference"` runs the plain kernels that the tuned ones are tested against)"},
          }};
}

SectionMeaning data() {
  constexpr const char* kByHeader = "[found from the file](data.md#columns)";
  return {
      "data",
      "The files, their [format](data.md), and how a log [becomes samples](histories.md).",
      {
          {"kind", "a log of (user, item, time), or rows of one example each"},
          {"train", "the files to train on", kRequired},
          {"test", "the files to test on"},
          {"cache",
           "the folder for [indexes and unpacked text](data.md#the-cache), and for events that do not fit in "
           "memory",
           "`~/.cache/shoal`"},
          {"abandon_unfinished",
           "let [`--continue`](long-runs.md#day-after-day) take new data though the earlier ones are not "
           "finished",
           "`false`"},
          {"delimiter", R"(one or more characters; `" "` takes a run of spaces as one)",
           "Excel's `sep=` line, else whichever of `::`, tab, `,`, `;`, `|` and space fits the first 100 "
           "rows"},
          {"header",
           "whether a row names the columns. In a log it is the first row, and among [rows](data.md#rows) "
           "the first that has every name in `from`",
           "{} for rows that are read by name. For a log, true if the row has names that Shoal knows, or no "
           "digit"},
          {"multiline", "whether a quoted cell may hold line breaks; see [Files](data.md#files)",
           "yes, unless that is ambiguous"},
          {"decimal_mark",
           "what `1,234` and `1.234` mean; see [Numbers](data.md#numbers). A log has this key only with "
           "further columns"},
          {"bad_rows",
           R"(`"error"` ends the job with the file, line and column; `"skip"` leaves the row out)"},
          {"validation", "the files to validate on"},
          {"validation_fraction",
           "instead, this share at the end of `train`, which is then neither trained on nor in the "
           "statistics"},
          {"threads", "how many read on each rank. 0 is the rank's cores, less two on a GPU, and at most 32"},
          {"user_column", "a name from the header, or a number from 1", kByHeader},
          {"item_column", "a name from the header, or a number from 1", kByHeader},
          {"time_column", "a name from the header, or a number from 1", kByHeader},
          {"ties", "the [order](data.md#order) of a user's events at one time"},
          {"max_history", "events that a sample keeps before those that it predicts"},
          {"candidates", "how many events a sample [ranks](histories.md#ranking). 0 is retrieval"},
          {"stride",
           "events from the end of one training sample to the next. 0 gives one sample for each user",
           "`candidates`"},
          {"test_from", "the time at which the test [split](histories.md#splits) begins"},
          {"validation_from", "the time at which the validation split begins"},
          {"hold_out_validation",
           "hold out each user's last training event or candidates, as a validation split"},
          {"memory_bytes", "what each rank may [take for events](histories.md#logs-larger-than-memory)"},
      }};
}

SectionMeaning columns() {
  return {
      "data.columns.NAME",
      "One for each column that is used: of [rows](data.md#rows), or [further "
      "ones](histories.md#further-columns) of a log.",
      {
          {"type", "[what a cell holds](data.md#rows)"},
          {"from",
           R"(a name from the header, a number from 1 such as `"3"`, a range such as `"2..14"` or `"C01..C26"`, or a list of those. )"
           "Names match as [those of a log](data.md#columns) do",
           "the column's own name"},
          {"missing", R"(texts that stand for a missing cell, such as `["?", "-1"]`)"},
          {"side", "the [side file](side-features.md) that the column comes from"},
          {"positive_from", "any number may stand in the cell, and is 1 if it is at least this"},
          {"positive", "the cells that count as 1; any other is 0"},
          {"positive_bits", "the cell is a mask, and counts as 1 if it has any of these bits"},
          {"known_ahead",
           "the value is known when the candidate is offered. A column of a side file needs no such key"},
          {"default", "the value of a missing cell, before `log1p` and `standardize` apply"},
          {"log1p", "take sign(x) log(1 + |x|)"},
          {"standardize",
           "then subtract the mean and divide by the deviation of the training rows, defaults included. "
           "Checkpoints keep both. "
           "In a log, only a column of a side file can"},
          {"boundaries", "rising numbers"},
          {"separator",
           "what stands between the entries; empty entries are dropped. Only a Parquet list needs none"},
          {"weight_separator", "what stands between an id and its weight, which every entry must then have",
           "no weights"},
          {"weights_from", "the [Parquet](parquet.md) list that holds the weights"},
          {"of", "2 to 8 columns of ids, lists or buckets. Their weights multiply"},
      }};
}

SectionMeaning side() {
  constexpr const char* kAsForRows = "as in `[data]` for rows";
  return {
      "data.side.NAME",
      "One for each [side file](side-features.md), with features of users, items or other ids.",
      {
          {"file", "text or [Parquet](parquet.md)", kRequired},
          {"key", R"(the column of the side file that has the id: a name, or a number from 1 such as `"1"`)"},
          {"on", "what it joins", "",
           "for a log `user`, `item` or in retrieval `next_item`; for rows an `id` column that is not itself "
           "from a side file"},
          {"delimiter", kAsForRows, "found from the file"},
          {"header", kAsForRows},
          {"multiline", kAsForRows, "yes, unless that is ambiguous"},
      }};
}

SectionMeaning tables() {
  return {
      "tables.NAME",
      "One for each [table](tables.md).",
      {
          {"dim", "the width of a row"},
          {"init", "how a row starts; a truncated normal is redrawn beyond two deviations"},
          {"init_scale", "the deviation, or the bound of the uniform"},
          {"start_from",
           "one file of [given vectors](checkpoints.md#starting-from-given-vectors); other ids start as "
           "usual"},
          {"frozen",
           "the table holds the vectors of `start_from`, and never changes, so it takes no filter, evictor "
           "or limit; other ids read zeros"},
          {"precision", "of the weights; optimizer state is always fp32"},
          {"optimizer", "overrides [its keys](job-keys.md#optimizer), except `clip_norm`", "`[optimizer]`"},
          {"admit_count", "the occurrences that [earn an id its row](tables.md#the-count-filter)"},
          {"sketch_bytes",
           "if not 0, count in a sketch of this size instead of exactly; at least 64, and `admit_count` "
           "above 1"},
          {"evict_after",
           "the longest that an id may be idle: a number, or a duration in `s`, `m`, `h`, `d` or `w`"},
          {"evict_clock", "what measures idle time: steps, the data's times or the host's clock"},
          {"evict_every", "steps between sweeps"},
          {"max_rows", "if not 0, the limit over all ranks"},
          {"on_full", R"(what happens at that limit; `"lru"` and `"lfu"` need `max_rows`)"},
          {"sharding", "which ranks hold a row"},
          {"expected_rows", R"(only for `sharding = "auto"` and for [plans](mesh.md#planning))"},
          {"wire", "how rows and gradients travel between ranks"},
          {"cache_rows",
           "if not 0, rows live in the host's memory, and each GPU "
           "[caches](tables.md#tables-larger-than-a-gpu) this many"},
      }};
}

SectionMeaning exchange() {
  return {"exchange",
          "How ids and rows of all [tables](tables.md) travel between ranks.",
          {
              {"ahead",
               "deduplicate and send the next batch's ids while a GPU works on this one; results are the "
               "same to the bit"},
              {"two_level",
               "merge the ids of a node's ranks before they cross the network, so that a row crosses it once "
               "for each node"},
              {"ranks_per_node",
               "for `two_level`: take so many consecutive ranks as a node; 0 goes by host names"},
          }};
}

SectionMeaning layers() {
  return {"layers.NAME",
          "One for each [layer](layers.md), in any order. Its type has further keys.",
          {
              {"name", "letters, digits, `_` and `-`"},
              {"type", "one of the [layer types](layer-types.md), or a [plugin's](extending.md)"},
              {"inputs", "other layers, columns or groups of columns"},
          }};
}

SectionMeaning optimizer() {
  return {"optimizer",
          "How the layers learn, and the tables that have no `optimizer` of their own.",
          {
              {"type", "the [update rule](jobs.md#optimizer)"},
              {"learning_rate", "after the warm-up, and before it falls"},
              {"momentum", "of SGD; below 1"},
              {"betas", "of Adam: two numbers below 1"},
              {"epsilon", "of Adam and Adagrad"},
              {"ftrl_beta", "of FTRL"},
              {"l1", "of FTRL"},
              {"l2", "of FTRL"},
              {"weight_decay", "added to the gradient; `adamw` shrinks the weights instead"},
              {"warmup_steps", "the rate rises linearly over these"},
              {"schedule", "how the rate then falls"},
              {"schedule_steps",
               "the step at which it stops falling. A falling rate needs it, since a resume may change the "
               "run's length"},
              {"final_fraction", "of `learning_rate`, from then on"},
              {"clip_norm",
               "unless 0, the most that the norm of all gradients, dense and sparse together, may be"},
          }};
}

SectionMeaning train() {
  return {
      "train",
      "The length and the steps of a run.",
      {
          {"batch_size", "samples over all ranks; an epoch's short last batch is kept"},
          {"epochs", "passes over the training data"},
          {"steps", "stop after this step, whatever `epochs` says"},
          {"shuffle", "false takes the users in the order of their ids, and rows in file order"},
          {"shuffle_window", "how many are shuffled together; see [the order](data.md#the-order-of-rows)"},
          {"precision",
           "of the layers' values. Dense weights and optimizer state are always fp32, and CPUs always "
           "compute in it"},
          {"log_every", "steps between `train` lines"},
          {"checkpoint_every", "steps; 0 saves only at the end"},
          {"timeout",
           "seconds that a rank [may wait](long-runs.md#ranks-that-hang) before the job is ended; at least "
           "1, or 0 for ever"},
          {"micro_batches",
           "cuts each batch into so many consecutive parts, and [adds up their gradients](jobs.md#train)", "",
           "`batch_size`"},
      }};
}

SectionMeaning checkpoints() {
  return {
      "checkpoints",
      "How a run [saves](long-runs.md).",
      {
          {"keep", "how many of the last ones [are kept](long-runs.md#retention), beside the best", "all"},
          {"increments", "how many [increments](long-runs.md#increments) follow each full checkpoint"},
          {"memory_bytes", "what each rank may take to save in the background",
           "[by the tables](long-runs.md#saving-in-the-background)"},
      }};
}

SectionMeaning warm_start() {
  constexpr const char* kNames = R"(names, or `"NAME=ITS_NAME_THERE"`)";
  constexpr const char* kAllThatFit = "with neither `tables` nor `layers`, all that fit";
  return {"warm_start",
          "With this table, a run [starts from another's weights](long-runs.md#warm-start).",
          {
              {"from", "another job's checkpoint or run folder", kRequired},
              {"tables", kNames, kAllThatFit},
              {"layers", kNames, kAllThatFit},
          }};
}

SectionMeaning eval() {
  return {"eval",
          "When and how the [metrics](jobs.md#eval) are found.",
          {
              {"every",
               "steps between evaluations, of the validation split if there is one and else the test split"},
              {"batch_size", "how many samples are scored at once", "that of a micro-batch"},
              {"users", "how many users are evaluated; 0 is all"},
              {"top_k", "the k of `hr@k`", "{}; for rows `[1, 10]`"},
              {"group_by", "an `id` column, such as the user, whose rows form the groups of `grouped_auc`"},
              {"exclude_seen", "leave the items of the sample's history out of the ranking"},
          }};
}

SectionMeaning early_stopping() {
  return {
      "early_stopping",
      "With this table, a run [stops](jobs.md#early_stopping) when its validation split no longer improves.",
      {
          {"metric",
           "any of the job's metrics. Losses, errors and `normalized_entropy` should fall, `calibration` "
           "should come closer to 1, and the others rise"},
          {"patience", "how many checks in a row may fail to improve"},
          {"min_change", "a check improves if it beats the best by more than this"},
      }};
}

SectionMeaning mesh() {
  return {
      "mesh",
      "How the ranks [divide the work](mesh.md). The product of `expert`, `tensor` and `pipeline` must "
      "divide the ranks.",
      {
          {"expert", "the extent of the axis that divides the experts"},
          {"tensor", "the extent of the axis that divides the columns and heads of a layer"},
          {"pipeline", "the extent of the axis that divides the layers"},
          {"data", "if given, the four extents must multiply to the ranks", "the rest"},
          {"ranks", "the process id at each place, row-major over pipeline, data, expert and tensor",
           "0, 1, 2 …"},
          {"shard_optimizer",
           "each rank along the data axis keeps and updates a share of the dense optimizer state, and so "
           "does each copy of an expert. "
           "Gradients are reduce-scattered and weights gathered, with the bytes of an all-reduce; the gather "
           "is not hidden behind other work"},
          {"split_columns", "[names](mesh.md#the-tensor-axis) of layers whose weights are split by columns"},
          {"split_rows", "names of those that are split by rows"},
          {"keep_whole", "names of those that are not split"},
          {"chunks", "segments for each stage; more than one needs a pipeline"},
          {"cuts", "the name that begins each segment but the first", "by cost"},
      }};
}

SectionMeaning cluster() {
  return {"cluster",
          "The speeds of one rank, for a plan's [projection](mesh.md#the-projection).",
          {
              {"ranks_per_node", "consecutive ranks share a node"},
              {"memory_gb", "a plan warns above it"},
              {"node_gb_per_s", "one way, within a node"},
              {"network_gb_per_s", "one way, between nodes"},
              {"host_gb_per_s", "to the host's memory"},
              {"memory_gb_per_s", "of the device"},
              {"tflops", "of the device"},
              {"latency_us", "of a collective, times log2 of its ranks"},
              {"launch_us", "of a kernel"},
          }};
}

}  // namespace

std::vector<SectionMeaning> job_meanings() {
  return {top_level(),  data(),   columns(),        side(),  tables(),
          exchange(),   layers(), optimizer(),      train(), checkpoints(),
          warm_start(), eval(),   early_stopping(), mesh(),  cluster()};
}

}  // namespace shoal::reference
