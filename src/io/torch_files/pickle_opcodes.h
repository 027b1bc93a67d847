#pragma once

// These have the names that Python's `pickletools` gives them.
namespace stoker::opcode {

inline constexpr char kProto = '\x80', kFrame = '\x95', kStop = '.';
inline constexpr char kMark = '(', kPop = '0', kPopMark = '1';
inline constexpr char kBinPut = 'q', kLongBinPut = 'r', kMemoize = '\x94', kBinGet = 'h', kLongBinGet = 'j';

inline constexpr char kNone = 'N', kNewTrue = '\x88', kNewFalse = '\x89', kBinFloat = 'G';
inline constexpr char kBinInt = 'J', kBinInt1 = 'K', kBinInt2 = 'M', kLong1 = '\x8a', kLong4 = '\x8b';
inline constexpr char kShortBinUnicode = '\x8c', kBinUnicode = 'X', kBinUnicode8 = '\x8d';
inline constexpr char kShortBinBytes = 'C', kBinBytes = 'B', kBinBytes8 = '\x8e', kByteArray8 = '\x96';
inline constexpr char kShortBinString = 'U', kBinString = 'T';

inline constexpr char kEmptyTuple = ')', kTuple1 = '\x85', kTuple2 = '\x86', kTuple3 = '\x87', kTuple = 't';
inline constexpr char kEmptyList = ']', kAppend = 'a', kAppends = 'e';
inline constexpr char kEmptyDict = '}', kSetItem = 's', kSetItems = 'u';
inline constexpr char kEmptySet = '\x8f', kAddItems = '\x90', kFrozenSet = '\x91';

inline constexpr char kGlobal = 'c', kStackGlobal = '\x93', kBinPersId = 'Q';
inline constexpr char kReduce = 'R', kNewObj = '\x81', kNewObjEx = '\x92', kBuild = 'b';

}  // namespace stoker::opcode
