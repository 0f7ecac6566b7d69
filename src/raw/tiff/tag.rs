//! The numbers of the tags that are read or written by name.

// TIFF
pub const NEW_SUBFILE_TYPE: u16 = 254;
pub const WIDTH: u16 = 256;
pub const HEIGHT: u16 = 257;
pub const BITS: u16 = 258;
pub const COMPRESSION: u16 = 259;
pub const PHOTOMETRIC: u16 = 262;
pub const DESCRIPTION: u16 = 270;
pub const MAKE: u16 = 271;
pub const MODEL: u16 = 272;
pub const STRIP_OFFSETS: u16 = 273;
pub const ORIENTATION: u16 = 274;
pub const SAMPLES: u16 = 277;
pub const ROWS_PER_STRIP: u16 = 278;
pub const STRIP_BYTES: u16 = 279;
pub const X_RESOLUTION: u16 = 282;
pub const Y_RESOLUTION: u16 = 283;
pub const PLANAR: u16 = 284;
pub const RESOLUTION_UNIT: u16 = 296;
pub const SOFTWARE: u16 = 305;
pub const DATE_TIME: u16 = 306;
pub const ARTIST: u16 = 315;
pub const PREDICTOR: u16 = 317;
pub const TILE_WIDTH: u16 = 322;
pub const TILE_HEIGHT: u16 = 323;
pub const TILE_OFFSETS: u16 = 324;
pub const TILE_BYTES: u16 = 325;
pub const SUB_IFDS: u16 = 330;
pub const SAMPLE_FORMAT: u16 = 339;
pub const YCBCR_COEFFICIENTS: u16 = 529;
pub const YCBCR_SUBSAMPLING: u16 = 530;
pub const YCBCR_POSITIONING: u16 = 531;
pub const REFERENCE_BLACK_WHITE: u16 = 532;
pub const XMP: u16 = 700;
pub const RATING: u16 = 18246;
pub const RATING_PERCENT: u16 = 18249;
pub const CFA_SIZE: u16 = 33421;
pub const CFA_PATTERN: u16 = 33422;
pub const COPYRIGHT: u16 = 33432;
pub const IPTC: u16 = 33723;
pub const EXIF: u16 = 34665;
pub const ICC_PROFILE: u16 = 34675;
pub const GPS: u16 = 34853;

// EXIF
pub const EXPOSURE_TIME: u16 = 33434;
pub const F_NUMBER: u16 = 33437;
pub const ISO: u16 = 34855;
pub const OECF: u16 = 34856;
pub const EXIF_VERSION: u16 = 36864;
pub const DATE_TIME_ORIGINAL: u16 = 36867;
pub const MAX_APERTURE: u16 = 37381;
pub const FOCAL_LENGTH: u16 = 37386;
pub const COMPONENTS: u16 = 37121;
pub const MAKER_NOTE: u16 = 37500;
pub const USER_COMMENT: u16 = 37510;
pub const FLASHPIX_VERSION: u16 = 40960;
pub const COLOUR_SPACE: u16 = 40961;
pub const PIXEL_WIDTH: u16 = 40962;
pub const PIXEL_HEIGHT: u16 = 40963;
pub const INTEROPERABILITY: u16 = 40965;
pub const SPATIAL_FREQUENCY_RESPONSE: u16 = 41484;
pub const EXIF_CFA_PATTERN: u16 = 41730;
pub const DEVICE_SETTINGS: u16 = 41995;
pub const OWNER: u16 = 42032;
pub const LENS_RANGE: u16 = 42034;
pub const LENS_MODEL: u16 = 42036;
pub const COMPOSITE_EXPOSURE_TIMES: u16 = 42082;

// GPS
pub const GPS_METHOD: u16 = 27;
pub const GPS_AREA: u16 = 28;

// DNG
pub const DNG_VERSION: u16 = 50706;
pub const DNG_BACKWARD_VERSION: u16 = 50707;
pub const UNIQUE_MODEL: u16 = 50708;
pub const CFA_PLANE_COLOURS: u16 = 50710;
pub const CFA_LAYOUT: u16 = 50711;
pub const LINEARIZATION: u16 = 50712;
pub const BLACK_SIZE: u16 = 50713;
pub const BLACK: u16 = 50714;
pub const BLACK_BY_COLUMN: u16 = 50715;
pub const BLACK_BY_ROW: u16 = 50716;
pub const WHITE: u16 = 50717;
pub const DEFAULT_SCALE: u16 = 50718;
pub const DEFAULT_CROP_ORIGIN: u16 = 50719;
pub const DEFAULT_CROP_SIZE: u16 = 50720;
pub const COLOUR_MATRIX_1: u16 = 50721;
pub const COLOUR_MATRIX_2: u16 = 50722;
pub const CAMERA_CALIBRATION_1: u16 = 50723;
pub const CAMERA_CALIBRATION_2: u16 = 50724;
pub const ANALOG_BALANCE: u16 = 50727;
pub const AS_SHOT_NEUTRAL: u16 = 50728;
pub const AS_SHOT_WHITE_XY: u16 = 50729;
pub const BASELINE_EXPOSURE: u16 = 50730;
pub const PRIVATE_DATA: u16 = 50740;
pub const MAKER_NOTE_SAFETY: u16 = 50741;
pub const ILLUMINANT_1: u16 = 50778;
pub const ILLUMINANT_2: u16 = 50779;
pub const BEST_QUALITY_SCALE: u16 = 50780;
pub const ORIGINAL_RAW_FILE_DATA: u16 = 50828;
pub const ACTIVE_AREA: u16 = 50829;
pub const MASKED_AREAS: u16 = 50830;
pub const COLORIMETRIC_REFERENCE: u16 = 50879;
pub const NOISE_REDUCTION_APPLIED: u16 = 50935;
pub const PREVIEW_COLOUR_SPACE: u16 = 50970;
pub const ROW_INTERLEAVE: u16 = 50975;
pub const OPCODES_1: u16 = 51008;
pub const OPCODES_2: u16 = 51009;
pub const OPCODES_3: u16 = 51022;
pub const DEFAULT_USER_CROP: u16 = 51125;
pub const GAIN_TABLE_MAP: u16 = 52525;
pub const ILLUMINANT_3: u16 = 52529;
pub const COLOUR_MATRIX_3: u16 = 52531;
pub const ILLUMINANT_DATA_1: u16 = 52533;
pub const ILLUMINANT_DATA_3: u16 = 52535;
pub const RGB_TABLES_DRAFT: u16 = 52539;
pub const BIG_TABLE_DIGESTS: u16 = 52540;
pub const BIG_TABLE_OFFSETS: u16 = 52541;
pub const BIG_TABLE_BYTES: u16 = 52542;
pub const RGB_TABLES: u16 = 52543;
pub const GAIN_TABLE_MAP_2: u16 = 52544;
pub const COLUMN_INTERLEAVE: u16 = 52547;
pub const PROFILE_DYNAMIC_RANGE: u16 = 52551;
pub const BIG_TABLE_GROUPS: u16 = 52556;

/// Sony's tables for vignetting, chromatic aberration and distortion, each after its switch.
pub const SONY_LENS: [u16; 6] = [0x7031, 0x7032, 0x7034, 0x7035, 0x7036, 0x7037];

// Values of `PHOTOMETRIC`.
pub const GREY: u16 = 1;
pub const RGB: u16 = 2;
pub const YCBCR: u16 = 6;
pub const MOSAIC: u16 = 32803;
pub const LINEAR_RAW: u16 = 34892;

// Values of `COMPRESSION`.
pub const UNCOMPRESSED: u16 = 1;
pub const JPEG: u16 = 7;
pub const DEFLATE: u16 = 8;
pub const LOSSY_JPEG: u16 = 34892;
pub const JPEG_XL: u16 = 52546;
