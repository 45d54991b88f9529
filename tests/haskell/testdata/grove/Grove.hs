{-# LANGUAGE BangPatterns #-}
-- A module as applications have them: the time goes to functions that it does not export.
module Grove (plant, harvest, prune) where

import Data.Bits

plant :: Int -> [Int]
plant n = [n, n + 3 .. n + 30]
{-# NOINLINE plant #-}

winnow :: Int -> Int -> Int
winnow 0 !x = x
winnow i !x = winnow (i - 1) (x * 31 `xor` i)
{-# NOINLINE winnow #-}

thresh :: Int -> Int
thresh n = winnow n 1 + 1
{-# NOINLINE thresh #-}

harvest :: Int -> Int
harvest n = thresh n * 3
{-# NOINLINE harvest #-}

-- Its time goes to a thunk, which has no name in the source and no symbol.
prune :: Int -> Maybe Int
prune n = Just (let cut 0 !x = x; cut i !x = cut (i - 1) (x * 33 `xor` (i + n)) in cut n 2)
{-# NOINLINE prune #-}
