// Classifies or segments pictures from C, and so from any language. Link wick::predict, or ask pkg-config for
// wick-predict.
//
// No function throws or ends the program. Threads may share a predictor.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using): this header is C.
typedef enum WickStatus {
  WICK_OK = 0,
  WICK_BAD_ARGUMENT = 1,
  WICK_OUT_OF_MEMORY = 2,
  WICK_FAILED = 3  ///< Such as a file that is missing or damaged.
} WickStatus;

typedef struct WickPredictor WickPredictor;
// NOLINTEND(modernize-use-using)

/// What went wrong in the calling thread's latest call that failed. It lasts until the next one that does.
const char* wick_last_error(void);

/// The source is `hf:OWNER/NAME`, a folder of such a model's files, or a run's folder or weights. The device
/// is "cpu" or "cuda". After a failure, `*predictor` is null.
WickStatus wick_predictor_open(const char* source, const char* device, WickPredictor** predictor);
/// Takes null too.
void wick_predictor_close(WickPredictor* predictor);

int wick_class_count(const WickPredictor* predictor);
/// In UTF-8, for as long as the predictor is open. Null if there is no such class.
const char* wick_class_name(const WickPredictor* predictor, int index);

/// These two write each class's probability, or a regression model's estimates, and `count` must be the
/// number of classes. The picture may have any size.
WickStatus wick_predict_file(const WickPredictor* predictor, const char* path, float* probabilities,
                             int count);
/// The pixels lie row after row, without gaps. Each has 1 to 4 bytes: grey or RGB, perhaps followed by alpha.
WickStatus wick_predict_pixels(const WickPredictor* predictor, const unsigned char* pixels, int height,
                               int width, int channels, float* probabilities, int count);

/// For a segmentation model, which the two above refuse. It writes the index of each pixel's class, so `mask`
/// must have room for height × width bytes.
WickStatus wick_segment_pixels(const WickPredictor* predictor, const unsigned char* pixels, int height,
                               int width, int channels, unsigned char* mask);

#ifdef __cplusplus
}
#endif
