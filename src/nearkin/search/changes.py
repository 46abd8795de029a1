"""The methods that change an `Index`."""

from typing import Any

import numpy as np

from nearkin.search.attributes import IndexAttributes
from nearkin.search.keys import Keys
from nearkin.utils.errors import InputError
from nearkin.utils.locks import lock_of


class IndexChanges(IndexAttributes):
    """Changes take turns, and no search waits for one."""

    def add(self, X: Any, keys: Any = None) -> np.ndarray:
        """Copy more rows into the index.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_rows, n_features)
            The new rows. If the index was made from a data frame, columns are matched by name.
        keys : array-like of str or int of shape (n_rows,), default=None
            Their keys, if and only if the index has keys. An index that has never had a row may
            start to have them here. A removed row's key may be used again.

        Returns
        -------
        ids : ndarray of shape (n_rows,)
            The new rows' keys, or else their ids. No id is ever used twice.

        Examples
        --------
        >>> from nearkin import Index
        >>> Index([[0.0], [3.0]]).add([[1.0], [2.0]])
        array([2, 3])
        """
        with lock_of(self):
            if keys is None and self._keys is None:
                return self._backend.add(X)
            if keys is None:
                raise InputError("this index has keys, so add needs one for each new row")
            if self._keys is None and self.next_id:
                raise InputError("this index has no keys; give them when it is made")
            before, self._keys = self._keys, self._keys or Keys.empty()
            try:
                with self._keys.adding(keys) as new:
                    self._backend.add(X, len(new))
            except BaseException:
                self._keys = before
                raise
            return new

    def update(self, ids: Any, X: Any) -> None:
        """Replace some rows, which keep their ids.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            The ids or keys of the rows to replace.
        X : {array-like, sparse matrix, data frame} of shape (n_rows, n_features)
            Their new values, in the order of `ids`.

        Examples
        --------
        >>> from nearkin import Index
        >>> index = Index([[0.0], [3.0]])
        >>> index.update([0], [[9.0]])
        >>> index.search([[8.0]], k=1)
        (array([[1.]]), array([[0]]))
        """
        with lock_of(self):
            self._backend.update(self._numbered(ids), X)

    def remove(self, ids: Any) -> None:
        """Remove some rows. The other rows keep their ids.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            The ids or keys of the rows to remove.

        Examples
        --------
        >>> from nearkin import Index
        >>> index = Index([[0.0], [3.0], [1.0]])
        >>> index.remove([1])
        >>> index.ids
        array([0, 2])
        """
        with lock_of(self):
            self._backend.remove(ids := self._numbered(ids))
            if self._keys is not None:
                self._keys.forget(ids)
