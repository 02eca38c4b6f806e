x: \frac{1}{2} \begin{bmatrix} 1 & 2 \end{bmatrix}
